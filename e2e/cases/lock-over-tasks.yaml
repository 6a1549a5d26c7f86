# Two runs deploy to one environment and test it. The older one's deployment takes longer.
# Plain Tekton: the newer run deploys in between, so the older one tests its code. Right: each run deploys and tests in turn.
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata: {name: staging}
spec: {runKind: TaskRun, slotPer: PipelineRun, strategy: Queue, queue: {reserveAfter: 0s}}
---
apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: deliver}
spec:
  tasks:
  - {name: deploy, taskSpec: {steps: [{name: deploy, image: busybox, script: "true"}]}}
  - {name: test, runAfter: [deploy], taskSpec: {steps: [{name: test, image: busybox, script: "true"}]}}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: a, annotations: {sandbox.usher.tekton.dev/seconds: "6"}}
spec: {pipelineRef: {name: deliver}}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: b, annotations: {sandbox.usher.tekton.dev/seconds: "1"}}
spec: {pipelineRef: {name: deliver}}
