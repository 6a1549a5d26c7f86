# Four deployments of one application arrive together.
# Plain Tekton: all four run at once. Right: one at a time, in the order of arrival.
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata: {name: deploy}
spec:
  selector:
    matchLabels: {tekton.dev/pipeline: deploy}
  strategy: Queue
  limit: 1
---
apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: deploy
  annotations: {sandbox.usher.tekton.dev/seconds: "3"}
spec:
  tasks:
  - name: deploy
    taskSpec: {steps: [{name: deploy, image: busybox, script: sleep 3}]}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: deploy-1}
spec: {pipelineRef: {name: deploy}}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: deploy-2}
spec: {pipelineRef: {name: deploy}}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: deploy-3}
spec: {pipelineRef: {name: deploy}}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: deploy-4}
spec: {pipelineRef: {name: deploy}}
