# Three image builds at once, whether they stand alone or belong to a pipeline or its matrix.
# Put the label on the Task, or in the metadata of an inline one.
# Needs Tekton v1.11. While a pipeline's task waits, the pipeline's timeout goes on counting.
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata:
  name: image-builds
spec:
  runKind: TaskRun
  selector:
    matchLabels: {example.com/task: build-image}
  strategy: Queue
  limit: 3
