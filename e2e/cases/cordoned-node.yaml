# While "build" runs, cordon its node.
# Plain Tekton: "test" never schedules, since the affinity assistant stays on that node.
# Right: the assistant moves, and the run succeeds.
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: upgrade}
spec:
  taskRunTemplate:
    podTemplate:
      nodeSelector: {sandbox.usher.tekton.dev/pool: POOL}
      tolerations: [{key: sandbox.usher.tekton.dev/pool, value: POOL}]
  workspaces:
  - name: source
    volumeClaimTemplate:
      spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Mi}}}
  pipelineSpec:
    workspaces: [{name: source}]
    tasks:
    - name: build
      workspaces: [{name: source}]
      taskSpec:
        metadata:
          annotations: {sandbox.usher.tekton.dev/task-seconds: "8"}
        workspaces: [{name: source}]
        steps: [{name: build, image: busybox, script: sleep 8}]
    - name: test
      runAfter: [build]
      workspaces: [{name: source}]
      taskSpec:
        workspaces: [{name: source}]
        steps: [{name: test, image: busybox, script: echo tested}]
