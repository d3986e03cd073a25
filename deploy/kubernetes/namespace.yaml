apiVersion: v1
kind: Namespace
metadata:
  name: foveate
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# With fewer replicas of watch than the N of its --shard K/N, some cameras would go unwatched.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: foveate-shards}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: foveate}
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [statefulsets, statefulsets/scale]
        resourceNames: [watch]
  validations:
    - expression: >-
        !has(object.spec.replicas) || object.spec.replicas == 0 || request.kind.kind == 'StatefulSet' &&
        object.spec.template.spec.containers.exists(it, has(it.args) && '$(REPLICA)/' + string(object.spec.replicas) in it.args)
      message: Change replicas and the N of --shard K/N together in watch.yaml, and apply that.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: foveate-shards}
spec:
  policyName: foveate-shards
  validationActions: [Deny]
