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
)

const (
	templateAnnotation = "quorate.dev/template"

	dataDir   = "/var/lib/quorate"
	tlsDir    = "/etc/quorate/tls"
	tlsVolume = "tls"
	nonRoot   = 65532

	drainDelayVariable = "QUORATE_DRAIN_DELAY"
	memoryVariable     = "GOMEMLIMIT"

	// stockQuota is that of the stock node when none is set.
	stockQuota = 512 << 20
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
			Containers:                   []corev1.Container{nodeContainer(cluster.Spec.WithDefaults(), image)},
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

func nodeContainer(spec v1alpha1.RaftClusterSpec, image string) corev1.Container {
	quota := int64(stockQuota)
	if spec.KV.Quota != nil {
		quota = spec.KV.Quota.Value()
	}
	get := func(path string) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(v1alpha1.HTTPPort)}}
	}
	return corev1.Container{
		Name:            Container,
		Image:           image,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Env:             contract(spec),
		Ports: []corev1.ContainerPort{
			{Name: "client", ContainerPort: v1alpha1.ClientPort},
			{Name: "peer", ContainerPort: v1alpha1.PeerPort},
			{Name: "http", ContainerPort: v1alpha1.HTTPPort},
		},
		VolumeMounts: []corev1.VolumeMount{{Name: dataVolume, MountPath: dataDir}, {Name: tlsVolume, MountPath: tlsDir, ReadOnly: true}},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("256Mi")},
			// The state twice while a snapshot replaces it, once more for garbage, and the log and buffers.
			Limits: corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(3*quota+512<<20, resource.BinarySI)},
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
func contract(spec v1alpha1.RaftClusterSpec) []corev1.EnvVar {
	field := func(path string) *corev1.EnvVarSource {
		return &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}
	}
	variables := []corev1.EnvVar{
		{Name: "QUORATE_NAME", ValueFrom: field("metadata.name")},
		{Name: "QUORATE_ADVERTISE_HOST", ValueFrom: field("status.podIP")},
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
		// New connections reach a deleted pod for about a second, until every Service proxy has heard.
		{Name: drainDelayVariable, Value: "2s"},
	}
	if quota := spec.KV.Quota; quota != nil {
		variables = append(variables, corev1.EnvVar{Name: "QUORATE_KV_QUOTA", Value: strconv.FormatInt(quota.Value(), 10)})
	}
	return variables
}

// limitHeap has Go collect garbage before the kernel kills the container, unless the user has said when.
func limitHeap(node *corev1.Container) {
	if limit := node.Resources.Limits.Memory().Value(); limit > 0 && find(node.Env, variableName, memoryVariable) == nil {
		node.Env = append(node.Env, corev1.EnvVar{Name: memoryVariable, Value: strconv.FormatInt(limit/10*8, 10)})
	}
}
