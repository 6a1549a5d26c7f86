# Each run of the end-to-end tests gets one of five environments. A step reads its name like this:
#   env:
#   - name: ENVIRONMENT
#     valueFrom:
#       fieldRef: {fieldPath: "metadata.annotations['slot.usher.tekton.dev/environments']"}
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata:
  name: environments
spec:
  selector:
    matchLabels: {example.com/pipeline: e2e}
  strategy: Queue
  slots: [qa1, qa2, qa3, qa4, qa5]
