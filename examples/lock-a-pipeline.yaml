# One run of the deploy Pipeline at a time for each environment, in order, also where a longer pipeline calls it as a child.
# Put the label on the Pipeline. To have a hotfix go next: usher release RUN --next
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata:
  name: deploy
spec:
  selector:
    matchLabels: {example.com/pipeline: deploy}
  groupByParams: [environment]
  strategy: Queue
  queue: {reserveAfter: 0s}
