# Refuses pod-template changes in frozen scopes. Needs Kubernetes 1.30 or later.
# A namespace opts in with: kubectl label namespace NAME burnwarden/scope=SCOPE
# Burnwarden keeps the ConfigMap, which has a key for each scope that may not change. The key
# _changes.SCOPE lists the IDs of the changes that have an exception, one on each line. The API server
# never calls Burnwarden, so while it is down the last answer stands.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: burnwarden-freeze
spec:
  # A fault in this policy must never be what keeps a cluster from being mended.
  failurePolicy: Ignore
  paramKind:
    apiVersion: v1
    kind: ConfigMap
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [deployments, statefulsets, daemonsets]
  variables:
    - name: scope
      expression: namespaceObject.metadata.labels['burnwarden/scope']
    - name: frozen
      expression: has(params.data) && variables.scope in params.data
    # By the labels that it had before, so that a change cannot exempt itself.
    - name: exempt
      expression: >-
        oldObject.metadata.?labels[?'app.kubernetes.io/name'].orValue('') in ['burnwarden', 'gpu-operator']
        || oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'gpu-operator'
        || request.userInfo.username.matches('^system:serviceaccount:[^:]+:gpu-operator$')
    - name: glass
      expression: object.metadata.?annotations[?'burnwarden/break-glass'].orValue('')
    # A value that the object has now, or had when it was last applied from Git, is not new.
    - name: breaksGlass
      expression: >-
        variables.glass.trim() != ''
        && variables.glass != oldObject.metadata.?annotations[?'burnwarden/break-glass'].orValue('')
        && !oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')
        .contains('"burnwarden/break-glass":"' + variables.glass + '"')
    - name: change
      expression: object.metadata.?annotations[?'burnwarden/change'].orValue('').trim()
    # The update must set the ID itself, or the annotation that it leaves would admit every later update.
    - name: hasException
      expression: >-
        variables.change != ''
        && variables.change != oldObject.metadata.?annotations[?'burnwarden/change'].orValue('').trim()
        && variables.change in params.?data[?('_changes.' + variables.scope)].orValue('').split('\n')
  validations:
    - expression: >-
        !variables.frozen || object.spec.template == oldObject.spec.template
        || variables.exempt || variables.breaksGlass || variables.hasException
      reason: Forbidden
      message: Burnwarden has frozen this namespace's scope.
      messageExpression: >-
        'Burnwarden has frozen scope ' + variables.scope + ': ' + params.data[variables.scope]
        + '. For a fix or a rollback, set the annotation burnwarden/break-glass to a new reason in the same change,'
        + ' or ask for an exception: burnwarden exception ' + variables.scope + ' --reason TEXT.'
        + ' With --change ID it admits only an update that also sets the annotation burnwarden/change to that ID'
  auditAnnotations:
    - key: break-glass
      valueExpression: "variables.frozen && variables.breaksGlass ? string(variables.glass) : ''"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: burnwarden-freeze
spec:
  policyName: burnwarden-freeze
  validationActions: [Deny]
  paramRef:
    name: burnwarden-freezes
    namespace: burnwarden
    parameterNotFoundAction: Allow
  matchResources:
    namespaceSelector:
      matchExpressions:
        - key: burnwarden/scope
          operator: Exists
---
# These two match nothing, and are meant to outlive an uninstall. Once no binding has a ConfigMap for its
# parameter, an API server stops watching ConfigMaps for policies until it is restarted, so a policy that
# was installed again would see no new freeze or thaw: https://github.com/kubernetes/kubernetes/issues/130887
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: burnwarden-keep-watching
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  failurePolicy: Ignore
  paramKind:
    apiVersion: v1
    kind: ConfigMap
  matchConstraints:
    resourceRules:
      - apiGroups: [burnwarden.invalid]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [nothing]
  validations:
    - expression: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: burnwarden-keep-watching
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  policyName: burnwarden-keep-watching
  validationActions: [Audit]
  paramRef:
    name: burnwarden-freezes
    namespace: burnwarden
    parameterNotFoundAction: Allow
