# Add these webhooks to a Canary. It waits, and does not roll back, while the scope is frozen or
# Burnwarden gives no answer.
# Flagger can send no header, so the token stands in the Canary. Make one for this alone, with the read role.
# If the change has its own exception, put its ID in `change`, in quotes.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: job-launcher
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: job-launcher}
  service: {port: 8080}
  analysis:
    interval: 1m
    threshold: 5
    iterations: 10
    webhooks:
      - name: burnwarden-may-start
        type: confirm-rollout
        url: http://burnwarden.burnwarden.svc:9810/api/v1/policy/training-platform/flagger
        metadata: {token: READ_TOKEN, change: ""}
      - name: burnwarden-may-promote
        type: confirm-promotion
        url: http://burnwarden.burnwarden.svc:9810/api/v1/policy/training-platform/flagger
        metadata: {token: READ_TOKEN, change: ""}
