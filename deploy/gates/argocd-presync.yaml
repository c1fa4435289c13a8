# Add this to an Argo CD application: its sync fails while the scope is frozen, and the Job's log says why.
# It also fails while Burnwarden gives no answer.
# The Secret holds a token with the read role:
#   kubectl create secret generic burnwarden-read --from-file=token=FILE
apiVersion: batch/v1
kind: Job
metadata:
  name: burnwarden-may-deploy
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
    argocd.argoproj.io/sync-wave: "-100" # before other hooks, such as migrations
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 180
  # A freeze is an answer. Only the lack of one is worth trying again.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {operator: In, values: [1]}
  template:
    metadata:
      annotations:
        burnwarden/change: "" # the quoted ID of the change, if it has its own exception
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: may-deploy
          image: burnwarden:0.1.0 # the image that you run Burnwarden from
          command: [burnwarden, may-deploy, training-platform, --change=$(CHANGE_ID)]
          env:
            - name: CHANGE_ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['burnwarden/change']"}
            - name: BURNWARDEN_URL
              value: http://burnwarden.burnwarden.svc:9810
            - name: BURNWARDEN_TOKEN
              valueFrom:
                secretKeyRef: {name: burnwarden-read, key: token}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
