# Two releases at once. A release that creates signing runs through the API, and waits for them, lends them its slot.
# The step must create them with its pod's own token, as kubectl does by default.
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata:
  name: releases
spec:
  selector:
    matchExpressions:
    - {key: example.com/pipeline, operator: In, values: [release, sign]}
  strategy: Queue
  limit: 2
  queue: {lend: true}
