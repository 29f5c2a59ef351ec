package objects

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"quorate.dev/quorate/api/v1alpha1"
	"quorate.dev/quorate/controllers/pki"
	"quorate.dev/quorate/raftnode/kv/quota"
)

const (
	templateAnnotation = "quorate.dev/template"

	dataDir   = "/var/lib/quorate"
	tlsDir    = "/etc/quorate/tls"
	tlsVolume = "tls"
	nonRoot   = 65532

	drainDelayVariable = "QUORATE_DRAIN_DELAY"
	memoryVariable     = "GOMEMLIMIT"
	quotaVariable      = "QUORATE_KV_QUOTA"

	// defaultMemory is the limit when no quota is given.
	defaultMemory = 2 << 30
)

// Template gives the pod template that the spec asks for, or says what is wrong with spec.podTemplate. It does not
// depend on replicas, voters or quorum, so editing those restarts nothing.
func Template(cluster *v1alpha1.RaftCluster, defaultImage string, pullSecrets ...string) (*corev1.PodTemplateSpec, error) {
	template := defaultTemplate(cluster, cmp.Or(cluster.Spec.Image, defaultImage))
	for _, name := range pullSecrets {
		template.Spec.ImagePullSecrets = append(template.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	if custom := cluster.Spec.PodTemplate; custom != nil && len(custom.Raw) > 0 {
		var err error
		if template, err = merge(template, custom.Raw); err != nil {
			return nil, fmt.Errorf("spec.podTemplate: %w", err)
		}
	}
	limitHeap(&template.Spec.Containers[0])
	limitData(&template.Spec.Containers[0], cluster.Spec.WithDefaults().Storage.Size)

	encoded, err := json.Marshal(template)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(encoded)
	template.Annotations = with(template.Annotations, templateAnnotation, hex.EncodeToString(sum[:8]))
	return template, nil
}

// TemplateHash identifies the Template that this one came from, whatever defaults it has been given since.
func TemplateHash(template *corev1.PodTemplateSpec) string {
	return template.Annotations[templateAnnotation]
}

func defaultTemplate(cluster *v1alpha1.RaftCluster, image string) *corev1.PodTemplateSpec {
	members := &metav1.LabelSelector{MatchLabels: Selector(cluster)}
	files := pki.NodeFiles()
	var items []corev1.KeyToPath
	for _, key := range slices.Sorted(maps.Keys(files)) {
		items = append(items, corev1.KeyToPath{Key: key, Path: files[key]})
	}
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      with(labels(cluster), v1alpha1.ServingLabel, "true"),
			Annotations: map[string]string{"kubectl.kubernetes.io/default-container": Container},
		},
		Spec: corev1.PodSpec{
			Containers:                   []corev1.Container{nodeContainer(cluster, image)},
			AutomountServiceAccountToken: new(false),
			EnableServiceLinks:           new(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(nonRoot)), RunAsGroup: new(int64(nonRoot)),
				FSGroup: new(int64(nonRoot)), FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Volumes: []corev1.Volume{{Name: tlsVolume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
				SecretName: cluster.Name + NodeSecret, Items: items, DefaultMode: new(int32(0o440)),
			}}}},
			TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
				TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, LabelSelector: members,
				WhenUnsatisfiable: corev1.ScheduleAnyway, NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
			}},
			// Not a second constraint: the scheduler scores a node by none of them if it lacks the key of one, and
			// many nodes have no zone.
			Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
					Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: members},
				}},
			}},
		},
	}
}

func nodeContainer(cluster *v1alpha1.RaftCluster, image string) corev1.Container {
	memory := int64(defaultMemory)
	if given := cluster.Spec.KV.Quota; given != nil {
		// Another state machine may share the process, so a small quota leaves room too.
		memory = max(quota.MemoryFor(given.Value()), 512<<20)
	}
	get := func(path string) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(v1alpha1.HTTPPort)}}
	}
	return corev1.Container{
		Name:            Container,
		Image:           image,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Env:             contract(cluster),
		Ports: []corev1.ContainerPort{
			{Name: "client", ContainerPort: v1alpha1.ClientPort},
			{Name: "peer", ContainerPort: v1alpha1.PeerPort},
			{Name: "http", ContainerPort: v1alpha1.HTTPPort},
		},
		VolumeMounts: []corev1.VolumeMount{{Name: dataVolume, MountPath: dataDir}, {Name: tlsVolume, MountPath: tlsDir, ReadOnly: true}},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("256Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(memory, resource.BinarySI)},
		},
		// A startup probe would delay the first readiness. None is needed: /livez answers while the node loads.
		ReadinessProbe:           &corev1.Probe{ProbeHandler: get("/readyz"), PeriodSeconds: 1, TimeoutSeconds: 3, FailureThreshold: 3},
		LivenessProbe:            &corev1.Probe{ProbeHandler: get("/livez"), PeriodSeconds: 10, TimeoutSeconds: 10, FailureThreshold: 12},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

// contract gives the variables by which the operator's settings reach any program built on raftnode.
func contract(cluster *v1alpha1.RaftCluster) []corev1.EnvVar {
	spec := cluster.Spec.WithDefaults()
	field := func(path string) *corev1.EnvVarSource {
		return &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}
	}
	variables := []corev1.EnvVar{
		{Name: "QUORATE_NAME", ValueFrom: field("metadata.name")},
		{Name: "QUORATE_ADVERTISE_HOST", ValueFrom: field("status.podIP")},
		// From a Secret, so that a forced recovery changes no template and restarts no survivor.
		{Name: "QUORATE_CLUSTER_ID", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: cluster.Name + FenceSecret}, Key: FenceKey, Optional: new(true),
		}}},
		{Name: "QUORATE_DATA_DIR", Value: dataDir},
		{Name: "QUORATE_TLS_DIR", Value: tlsDir},
		{Name: "QUORATE_CLIENT_ADDR", Value: fmt.Sprintf(":%d", v1alpha1.ClientPort)},
		{Name: "QUORATE_PEER_ADDR", Value: fmt.Sprintf(":%d", v1alpha1.PeerPort)},
		{Name: "QUORATE_HTTP_ADDR", Value: fmt.Sprintf(":%d", v1alpha1.HTTPPort)},
		{Name: "QUORATE_ELECTION_TIMEOUT", Value: spec.Timing.ElectionTimeout.Duration.String()},
		{Name: "QUORATE_TRANSITION_TIMEOUT", Value: spec.Timing.TransitionTimeout.Duration.String()},
		{Name: "QUORATE_MAX_LAG_ENTRIES", Value: strconv.Itoa(int(spec.CatchUp.MaxLagEntries))},
		{Name: "QUORATE_SNAPSHOT_BYTES_PER_SECOND", Value: strconv.FormatInt(spec.CatchUp.SnapshotBytesPerSecond.Value(), 10)},
		{Name: "QUORATE_KV_KEEP_HISTORY", Value: spec.KV.KeepHistory.Duration.String()},
		{Name: "QUORATE_KV_SERVICE_URL", Value: fmt.Sprintf("https://%s.%s.svc:%d", cluster.Name, cluster.Namespace, servicePort(spec))},
		// New connections reach a deleted pod for about a second, until every Service proxy has heard.
		{Name: drainDelayVariable, Value: "2s"},
	}
	if given := spec.KV.Quota; given != nil {
		variables = append(variables, corev1.EnvVar{Name: quotaVariable, Value: strconv.FormatInt(given.Value(), 10)})
	}
	return variables
}

// limitHeap has Go collect garbage before the kernel kills the container, unless the user has said when.
func limitHeap(node *corev1.Container) {
	if limit := node.Resources.Limits.Memory().Value(); limit > 0 && find(node.Env, variableName, memoryVariable) == nil {
		node.Env = append(node.Env, corev1.EnvVar{Name: memoryVariable, Value: strconv.FormatInt(limit/10*8, 10)})
	}
}

// limitData has the stock store refuse writes before the memory or the volume runs out, unless the user has said when.
func limitData(node *corev1.Container, volume resource.Quantity) {
	if find(node.Env, variableName, quotaVariable) == nil {
		most := quota.For(node.Resources.Limits.Memory().Value(), volume.Value())
		node.Env = append(node.Env, corev1.EnvVar{Name: quotaVariable, Value: strconv.FormatInt(most, 10)})
	}
}

// servicePort gives the client Service's port that leads to the stock store.
func servicePort(spec v1alpha1.RaftClusterSpec) int32 {
	for _, port := range spec.Ports {
		if cmp.Or(port.TargetPort, port.Port) == v1alpha1.ClientPort {
			return port.Port
		}
	}
	return v1alpha1.ClientPort
}

// MemoryLimit gives that of the node's container, in bytes. Zero is none.
func MemoryLimit(template *corev1.PodTemplateSpec) int64 {
	if node := find(template.Spec.Containers, containerName, Container); node != nil {
		return node.Resources.Limits.Memory().Value()
	}
	return 0
}
