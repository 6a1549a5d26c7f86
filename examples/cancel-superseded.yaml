# A new push to a pull request cancels the builds of the older pushes. Their finally tasks still report.
# Pipelines-as-Code sets these labels; with Triggers, set your own in the TriggerTemplate.
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata:
  name: newest-per-pull-request
spec:
  selector:
    matchExpressions:
    - {key: pipelinesascode.tekton.dev/pull-request, operator: Exists}
  groupBy:
  - pipelinesascode.tekton.dev/repository
  - pipelinesascode.tekton.dev/pull-request
  # One push may start several pipelines, which must not cancel each other.
  - pipelinesascode.tekton.dev/original-prname
  strategy: GracefullyCancel
