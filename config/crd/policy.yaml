# The CRD's own rules cannot see into spec.podTemplate. The API server would store one that is nested too deeply to be
# read again, and could then list no RaftCluster at all, nor delete that one. CEL has no recursion: each line is a level.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: raftclusters.quorate.dev
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [quorate.dev], apiVersions: ["*"], resources: [raftclusters], operations: [CREATE, UPDATE]}
  validations:
    - message: spec.podTemplate is nested more than 16 levels deep, which no field of a pod is
      expression: |-
        !has(object.spec.podTemplate) ||
        [object.spec.podTemplate].all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        (type(v) == map ? v.map(k, v[k]) : type(v) == list ? v : []).all(v,
        type(v) != map && type(v) != list)))))))))))))))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: raftclusters.quorate.dev
spec:
  policyName: raftclusters.quorate.dev
  validationActions: [Deny]
