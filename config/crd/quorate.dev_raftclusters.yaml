---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: raftclusters.quorate.dev
spec:
  group: quorate.dev
  names:
    kind: RaftCluster
    listKind: RaftClusterList
    plural: raftclusters
    shortNames:
    - raft
    singular: raftcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.voters
      name: Voters
      type: integer
    - jsonPath: .status.learners
      name: Learners
      type: integer
    - jsonPath: .status.leader
      name: Leader
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: RaftCluster is a Raft cluster whose members are the pods of a
          StatefulSet.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: RaftClusterSpec is the cluster that is wanted. An empty one
              gives three voters.
            properties:
              bootstrap:
                description: |-
                  Bootstrap is Empty, the default, or AwaitRestore: found no cluster, and so serve no client, until a backup is
                  restored. It has no effect once there is a cluster.
                enum:
                - Empty
                - AwaitRestore
                type: string
              catchUp:
                default: {}
                description: CatchUp says how a member catches up with the leader.
                properties:
                  maxLagEntries:
                    default: 1000
                    description: MaxLagEntries is how far behind a member may be and
                      count as caught up.
                    format: int32
                    maximum: 1000000000
                    minimum: 1
                    type: integer
                  snapshotBytesPerSecond:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 50M
                    description: SnapshotBytesPerSecond limits the snapshots that
                      one member sends, all together.
                    maxLength: 32
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: catchUp.snapshotBytesPerSecond must be a number of
                        bytes from 1k to 1T, such as 50M
                      rule: string(self).matches('^[0-9]{1,16}([.][0-9]{1,3})?([kMGTP]|[KMGTP]i)?$')
                        && !quantity(string(self)).isLessThan(quantity('1k')) && !quantity(string(self)).isGreaterThan(quantity('1T'))
                type: object
              image:
                description: Image is any program built on raftnode. The default is
                  the operator's own image.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: image must be an image reference, without spaces
                  rule: self.matches('^[!-~]*$')
              kv:
                default: {}
                description: KV holds the settings of the stock key-value store.
                properties:
                  keepHistory:
                    default: 1h
                    description: KeepHistory is how long old revisions stay readable.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: kv.keepHistory must be a duration from 1s to 87600h,
                        such as 1h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$')
                        && duration(self) >= duration('1s') && duration(self) <= duration('87600h')
                  quota:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      Quota is the size of the data past which only reads and deletes are served. The default follows
                      from the memory limit and the volume.
                    maxLength: 32
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: kv.quota must be a number of bytes from 1Mi to 1Pi,
                        such as 2Gi
                      rule: string(self).matches('^[0-9]{1,16}([.][0-9]{1,3})?([kMGTP]|[KMGTP]i)?$')
                        && !quantity(string(self)).isLessThan(quantity('1Mi')) &&
                        !quantity(string(self)).isGreaterThan(quantity('1Pi'))
                type: object
              neverLead:
                description: NeverLead lists the ordinals of members that vote, but
                  hand leadership on at once.
                items:
                  format: int32
                  maximum: 63
                  minimum: 0
                  type: integer
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              paused:
                description: Paused stops the operator from changing members, pods
                  and volumes. It still reports status.
                type: boolean
              podTemplate:
                description: PodTemplate is merged over the default pod template,
                  whose container is named "node".
                type: object
                x-kubernetes-preserve-unknown-fields: true
              ports:
                description: Ports are those of the client Service. The default is
                  the stock node's 2379.
                items:
                  description: Port is a TCP port of the client Service.
                  properties:
                    name:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: a name in ports must use only a-z, 0-9 and '-', such
                          as client
                        rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    port:
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                    targetPort:
                      description: TargetPort is the pod's port. The default is the
                        same number.
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                  required:
                  - name
                  - port
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: 'ports lists a port twice: give each its own number'
                  rule: self.all(a, self.exists_one(b, a.port == b.port))
              quorum:
                description: Quorum is the rule for elections and commits. The default
                  is a majority.
                properties:
                  explicit:
                    description: ExplicitRule lists the quorums themselves. They may
                      name 16 ordinals in all.
                    properties:
                      read:
                        description: Read are the sets that elect a leader.
                        items:
                          description: Ordinals name the members of one quorum.
                          items:
                            format: int32
                            maximum: 63
                            minimum: 0
                            type: integer
                          maxItems: 16
                          minItems: 1
                          type: array
                        maxItems: 48
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      write:
                        description: Write are the sets that commit an entry.
                        items:
                          description: Ordinals name the members of one quorum.
                          items:
                            format: int32
                            maximum: 63
                            minimum: 0
                            type: integer
                          maxItems: 16
                          minItems: 1
                          type: array
                        maxItems: 48
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - read
                    - write
                    type: object
                    x-kubernetes-validations:
                    - message: 'quorum.explicit has a read quorum and a write quorum
                        that share no member: add one, so that each read quorum meets
                        each write quorum'
                      rule: self.read.all(r, self.write.all(w, sets.intersects(r,
                        w)))
                  grid:
                    description: GridRule lays the voters out in rows, by ordinal.
                      A full row elects, and one voter from each row commits.
                    properties:
                      columns:
                        description: Columns is the length of a row. Replicas past
                          the last full row are learners.
                        format: int32
                        maximum: 16
                        minimum: 1
                        type: integer
                    required:
                    - columns
                    type: object
                  hierarchical:
                    description: HierarchicalRule needs a majority at every level,
                      such as most members of most zones.
                    properties:
                      topologyKeys:
                        description: TopologyKeys are labels of Kubernetes nodes,
                          the widest place first.
                        items:
                          maxLength: 317
                          type: string
                        maxItems: 12
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                        x-kubernetes-validations:
                        - message: quorum.hierarchical.topologyKeys must be label
                            keys, such as topology.kubernetes.io/zone
                          rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                    required:
                    - topologyKeys
                    type: object
                  threshold:
                    description: ThresholdRule commits on a number of voters. An election
                      needs voters - write + 1.
                    properties:
                      write:
                        description: Write is how many voters commit an entry.
                        format: int32
                        maximum: 16
                        minimum: 1
                        type: integer
                    required:
                    - write
                    type: object
                  weighted:
                    description: WeightedRule commits on voters of a given weight.
                      An election needs total - write + 1.
                    properties:
                      weights:
                        additionalProperties:
                          format: int32
                          type: integer
                        description: Weights go from 1 to 1000, by ordinal. The other
                          voters weigh 1.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: the keys of quorum.weighted.weights must be ordinals
                            from 0 to 15, without sign or leading zero
                          rule: self.all(k, k.matches('^([0-9]|1[0-5])$'))
                        - message: each of quorum.weighted.weights must be from 1
                            to 1000
                          rule: self.all(k, self[k] >= 1 && self[k] <= 1000)
                      write:
                        description: Write is the weight that commits an entry.
                        format: int32
                        maximum: 16000
                        minimum: 1
                        type: integer
                    required:
                    - weights
                    - write
                    type: object
                type: object
                x-kubernetes-validations:
                - message: 'quorum holds more than one rule: keep one of threshold,
                    weighted, hierarchical, grid and explicit'
                  rule: '[has(self.threshold), has(self.weighted), has(self.hierarchical),
                    has(self.grid), has(self.explicit)].filter(set, set).size() <=
                    1'
              replicas:
                default: 3
                description: Replicas is the number of pods. 0 stops them all, and
                  keeps the data and the membership.
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: replicas must be from 0 to 64
                  rule: self >= 0 && self <= 64
              request:
                description: Request is work to be done once. To withdraw it, remove
                  it.
                properties:
                  clusterID:
                    description: ClusterID must be status.clusterID, or the request
                      is refused. A Restore leaves it out while there is none.
                    maxLength: 16
                    pattern: ^[0-9a-f]{16}$
                    type: string
                  id:
                    description: ID tells one request from another. One that has been
                      seen before is not carried out again.
                    maxLength: 63
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9_.:]{0,62}$
                    type: string
                  kind:
                    description: RequestKind is what a request asks for.
                    enum:
                    - Restart
                    - Replace
                    - TransferLeader
                    - Recover
                    - Restore
                    type: string
                  members:
                    description: |-
                      Members are pod names. Restart: those to restart, by default all. Replace: those that get a new volume.
                      TransferLeader: the one to lead, by default the best. Recover: those that are lost. Restore: the one on
                      which the backup is staged.
                    items:
                      maxLength: 63
                      pattern: ^[a-z][-a-z0-9]*-[0-9]{1,2}$
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: set
                  successor:
                    description: Successor is the id that the cluster has after a
                      Recover or a Restore. For a Recover the operator can pick it.
                    maxLength: 16
                    pattern: ^[0-9a-f]{16}$
                    type: string
                required:
                - id
                - kind
                type: object
                x-kubernetes-validations:
                - message: 'a request cannot be edited: give it a new id'
                  rule: self.id != oldSelf.id || self == oldSelf
                - message: 'request.clusterID is missing: copy it from status.clusterID'
                  rule: has(self.clusterID) || self.kind == 'Restore'
                - message: 'request.members is empty: name the pods to replace, or
                    those that are lost'
                  rule: '!(self.kind in [''Replace'', ''Recover'']) || has(self.members)
                    && size(self.members) > 0'
                - message: 'request.members names several pods: name the one that
                    is to lead, or none'
                  rule: self.kind != 'TransferLeader' || !has(self.members) || size(self.members)
                    <= 1
                - message: 'a Restore needs request.successor, and in request.members
                    the one pod that holds the backup: use kubectl raft restore'
                  rule: self.kind != 'Restore' || has(self.successor) && has(self.members)
                    && size(self.members) == 1
                - message: 'request.successor is only for Recover and Restore: remove
                    it'
                  rule: '!has(self.successor) || self.kind in [''Recover'', ''Restore'']'
                - message: request.successor must be a new, random cluster id
                  rule: '!has(self.successor) || !(self.successor in [''0000000000000000'',
                    ''ffffffffffffffff'']) && (!has(self.clusterID) || self.successor
                    != self.clusterID)'
              storage:
                default: {}
                description: Storage is each member's volume.
                properties:
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1Gi
                    description: Size can grow, but not shrink.
                    maxLength: 32
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: storage.size must be a number of bytes from 16Mi to
                        1Pi, such as 1Gi
                      rule: string(self).matches('^[0-9]{1,16}([.][0-9]{1,3})?([kMGTP]|[KMGTP]i)?$')
                        && !quantity(string(self)).isLessThan(quantity('16Mi')) &&
                        !quantity(string(self)).isGreaterThan(quantity('1Pi'))
                    - message: 'storage.size cannot shrink: keep it as it was, or
                        raise it'
                      rule: '!string(self).matches(''^[0-9]{1,16}([.][0-9]{1,3})?([kMGTP]|[KMGTP]i)?$'')
                        || !quantity(string(self)).isLessThan(quantity(string(oldSelf)))'
                  storageClassName:
                    description: StorageClassName cannot change. The default is the
                      Kubernetes cluster's default class.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: storage.storageClassName must be the name of a StorageClass,
                        such as standard
                      rule: self == '' || !format.dns1123Subdomain().validate(self).hasValue()
                type: object
                x-kubernetes-validations:
                - message: 'storage.storageClassName cannot change: keep it as it
                    was, or make a new cluster'
                  rule: has(self.storageClassName) == has(oldSelf.storageClassName)
                    && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)
              timing:
                default: {}
                description: Timing says how long silence is borne.
                properties:
                  electionTimeout:
                    default: 1s
                    description: ElectionTimeout is how long members wait for a silent
                      leader.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: timing.electionTimeout must be a duration from 100ms
                        to 1m, such as 1s
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$')
                        && duration(self) >= duration('100ms') && duration(self) <=
                        duration('1m')
                  replaceAfter:
                    default: 5m
                    description: |-
                      ReplaceAfter is how long a member's Kubernetes node or volume may be out of reach before the member
                      gets a new volume.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: timing.replaceAfter must be a duration from 1s to 87600h,
                        such as 5m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$')
                        && duration(self) >= duration('1s') && duration(self) <= duration('87600h')
                  transitionTimeout:
                    default: 5s
                    description: TransitionTimeout is how long a change of voters
                      may take before it is aborted.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: timing.transitionTimeout must be a duration from 100ms
                        to 10m, such as 5s
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$')
                        && duration(self) >= duration('100ms') && duration(self) <=
                        duration('10m')
                type: object
                x-kubernetes-validations:
                - message: 'timing.transitionTimeout is shorter than timing.electionTimeout:
                    raise it'
                  rule: '!has(self.transitionTimeout) || !self.transitionTimeout.matches(''^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$'')
                    || !self.electionTimeout.matches(''^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$'')
                    || duration(self.transitionTimeout) >= duration(self.electionTimeout)'
                - message: 'timing.replaceAfter must be longer than timing.electionTimeout:
                    raise it'
                  rule: '!has(self.replaceAfter) || !self.replaceAfter.matches(''^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$'')
                    || !self.electionTimeout.matches(''^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$'')
                    || duration(self.replaceAfter) > duration(self.electionTimeout)'
              tls:
                description: TLS says how clients and the cluster know each other.
                properties:
                  clientCASecret:
                    description: |-
                      ClientCASecret names a Secret in this namespace whose ca.crt holds further CAs. Any client certificate that
                      they signed may read and write all data.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: tls.clientCASecret must be the name of a Secret
                      rule: '!format.dns1123Subdomain().validate(self).hasValue()'
                  extraNames:
                    description: ExtraNames are further DNS names and IP addresses
                      by which clients reach the cluster.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: set
                    x-kubernetes-validations:
                    - message: tls.extraNames must be IP addresses or lower-case DNS
                        names, without scheme or port, such as db.example.com
                      rule: self.all(n, isIP(n) || n.matches('^([*][.])?[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'))
                  serverSecret:
                    description: |-
                      ServerSecret names a Secret in this namespace whose tls.crt and tls.key the client port shows, in place of
                      the operator's. Its ca.crt, if it has one, is passed on in the Secret NAME-client.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: tls.serverSecret must be the name of a Secret
                      rule: '!format.dns1123Subdomain().validate(self).hasValue()'
                type: object
              voters:
                description: |-
                  Voters is how many replicas vote, if there are that many; the others are learners. Under majority the
                  default is the largest odd number up to 7, and both of two. Under other rules it is all, up to 16.
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: 'voters must be from 1 to 16: further replicas can be learners'
                  rule: self >= 1 && self <= 16
            type: object
            x-kubernetes-validations:
            - message: 'quorum.threshold.write is more than the number of voters:
                lower it, or raise replicas and voters'
              rule: self.replicas == 0 || !has(self.quorum) || !has(self.quorum.threshold)
                || self.quorum.threshold.write <= self.replicas && (!has(self.voters)
                || self.quorum.threshold.write <= self.voters)
            - message: 'quorum.weighted.weights names an ordinal that does not vote:
                remove it, or raise replicas and voters'
              rule: self.replicas == 0 || !has(self.quorum) || !has(self.quorum.weighted)
                || self.quorum.weighted.weights.all(k, !k.matches('^[0-9]{1,2}$')
                || int(k) < self.replicas && (!has(self.voters) || int(k) < self.voters))
            - message: 'quorum.weighted.write is more than all voters weigh together:
                lower it, or raise the weights or replicas'
              rule: 'self.replicas == 0 || !has(self.quorum) || !has(self.quorum.weighted)
                || self.quorum.weighted.write <= self.quorum.weighted.weights.map(k,
                self.quorum.weighted.weights[k] - 1).sum() + [self.replicas, has(self.voters)
                ? self.voters : 16].min()'
            - message: 'quorum.grid.columns leaves no full row: lower it, or raise
                replicas and voters'
              rule: self.replicas == 0 || !has(self.quorum) || !has(self.quorum.grid)
                || self.quorum.grid.columns <= self.replicas && (!has(self.voters)
                || self.quorum.grid.columns <= self.voters)
            - message: 'quorum.explicit names an ordinal past replicas: change the
                rule first, or raise replicas'
              rule: self.replicas == 0 || !has(self.quorum) || !has(self.quorum.explicit)
                || self.quorum.explicit.read.all(q, q.all(o, o < self.replicas)) &&
                self.quorum.explicit.write.all(q, q.all(o, o < self.replicas))
            - message: 'voters cannot be set with quorum.explicit, which names its
                own voters: remove voters'
              rule: '!has(self.voters) || !has(self.quorum) || !has(self.quorum.explicit)'
            - message: 'neverLead names every replica: leave one out, or raise replicas'
              rule: self.replicas == 0 || !has(self.neverLead) || size(self.neverLead.filter(o,
                o < self.replicas)) < self.replicas
          status:
            default:
              observedGeneration: -1
            description: RaftClusterStatus is what the operator last saw.
            properties:
              clusterID:
                description: ClusterID is chosen when the cluster is founded. Only
                  a forced recovery or a restore changes it.
                pattern: ^[0-9a-f]{16}$
                type: string
              conditions:
                description: Conditions are Ready, Available, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              faultTolerance:
                description: FaultTolerance is absent while the healthy voters form
                  no quorum.
                properties:
                  members:
                    format: int32
                    type: integer
                  nodes:
                    description: Nodes are Kubernetes nodes.
                    format: int32
                    type: integer
                  zones:
                    description: Zones are told by the label topology.kubernetes.io/zone.
                      Nodes without it count as one zone.
                    format: int32
                    type: integer
                required:
                - members
                - nodes
                - zones
                type: object
              founders:
                description: Founders were its first voters.
                items:
                  description: Founder is one of the first voters.
                  properties:
                    id:
                      pattern: ^[0-9a-f]{16}$
                      type: string
                    name:
                      description: Name is that of its pod.
                      type: string
                  required:
                  - id
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              leader:
                description: Leader is the name of the leader's pod.
                type: string
              learners:
                description: Learners counts the other members.
                format: int32
                type: integer
              members:
                description: Members are in the order of their ordinals. A member
                  and its replacement share a name.
                items:
                  description: Member is one disk in the cluster.
                  properties:
                    healthy:
                      description: 'Healthy: the leader hears it, and it has caught
                        up.'
                      type: boolean
                    id:
                      type: string
                    name:
                      description: Name is that of its pod.
                      type: string
                    reason:
                      description: Reason says why it is unhealthy, or else why it
                        is a learner.
                      type: string
                    role:
                      description: Role is Voter or Learner.
                      type: string
                    version:
                      description: Version is that of its program.
                      type: string
                    zone:
                      type: string
                  required:
                  - healthy
                  - id
                  - name
                  - role
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is that of the spec that this status
                  speaks of, or -1 before the first.
                format: int64
                type: integer
              pastRequests:
                description: PastRequests are the ids of up to 100 before it, which
                  are never carried out again.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              predecessors:
                description: Predecessors are the ids that it had before a forced
                  recovery or a restore, the newest last.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              readyReplicas:
                description: ReadyReplicas counts the pods that are ready.
                format: int32
                type: integer
              replicas:
                description: Replicas counts the pods.
                format: int32
                type: integer
              request:
                description: Request is the last one that the operator took up.
                properties:
                  chosen:
                    description: Chosen is the member that becomes the successor's
                      first voter. It never changes.
                    properties:
                      id:
                        pattern: ^[0-9a-f]{16}$
                        type: string
                      name:
                        description: Name is that of its pod.
                        type: string
                    required:
                    - id
                    - name
                    type: object
                  id:
                    type: string
                  kind:
                    description: RequestKind is what a request asks for.
                    type: string
                  message:
                    description: Message says how it ended. While it runs, the conditions
                      say what it waits for.
                    type: string
                  phase:
                    description: Phase is Running, Succeeded, Refused or Cancelled.
                    type: string
                  predecessor:
                    description: Predecessor is the cluster that a Recover or a Restore
                      ends, if there is one.
                    type: string
                  subjects:
                    description: Subjects are the members that it names, as they were
                      when it was taken up.
                    items:
                      description: Subject is a member that a request names.
                      properties:
                        name:
                          description: Name is that of its pod.
                          type: string
                        uid:
                          description: UID is that of its pod, or for a Replace that
                            of its claim.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  successor:
                    description: Successor is the cluster that it begins.
                    type: string
                  writesMayBeLost:
                    description: WritesMayBeLost says, once a Recover has chosen,
                      whether acknowledged writes can be missing from the successor.
                    type: boolean
                required:
                - id
                - kind
                - phase
                type: object
              restart:
                description: Restart is the one that the operator has under way.
                properties:
                  name:
                    description: Name is that of the pod.
                    type: string
                  startedAt:
                    format: date-time
                    type: string
                  uid:
                    description: UID is that of the pod before the restart.
                    type: string
                required:
                - name
                - startedAt
                - uid
                type: object
              selector:
                description: Selector finds the pods.
                type: string
              transitions:
                description: Transitions are the last ten changes of voters or rule,
                  the newest last.
                items:
                  description: Transition is a change of voters or rule.
                  properties:
                    duration:
                      description: Duration is how long it took, such as 4.2ms, once
                        it has ended.
                      type: string
                    from:
                      description: From are the voters before, by pod name.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    index:
                      description: Index is that of its first log entry.
                      format: int64
                      type: integer
                    kind:
                      description: Kind is Direct or Joint.
                      type: string
                    outcome:
                      description: Outcome is InProgress, Committed or Aborted.
                      type: string
                    startedAt:
                      format: date-time
                      type: string
                    to:
                      description: To are the voters after.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - index
                  - kind
                  - outcome
                  - startedAt
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              voters:
                description: Voters counts the members that a rule names.
                format: int32
                type: integer
            type: object
        type: object
        x-kubernetes-validations:
        - message: 'metadata.name is too long for the labels of its pods: use at most
            52 characters'
          rule: size(self.metadata.name) <= 52
        - message: 'metadata.name also names a Service: start with a letter, and use
            only a-z, 0-9 and ''-'''
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
