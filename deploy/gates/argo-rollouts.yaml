# Name this template in a Rollout's first step. A freeze aborts the rollout, and so do five requests in a
# row that get no answer.
#   steps:
#     - analysis:
#         templates: [{templateName: burnwarden-may-deploy}]
#         args:
#           - {name: scope, value: training-platform}
#           - {name: change, value: "CHG-1042"} # optional: the ID of an exception for one change
# The Secret holds a token with the read role.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: burnwarden-may-deploy
spec:
  args:
    - name: scope
    - name: change
      value: ""
    - name: token
      valueFrom:
        secretKeyRef: {name: burnwarden-read, key: token}
  metrics:
    - name: changes-allowed
      successCondition: result == true
      provider:
        web:
          url: http://burnwarden.burnwarden.svc:9810/api/v1/policy/{{args.scope}}
          headers:
            - key: Authorization
              value: Bearer {{args.token}}
            # A header, because Argo Rollouts does not percent-encode an argument in a URL.
            - key: Burnwarden-Change
              value: "{{args.change}}"
          jsonPath: "{$.changes_allowed}"
