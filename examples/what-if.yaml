# Two gangs of 12 GPUs on 16, for the simulator: the second starts when the first ends.
#   lahar simulate -f examples/what-if.yaml
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu-0}
    status: &machine
      allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu-1}
    status: *machine
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata: {name: first}
    spec: &training
      tasks:
        - name: worker
          replicas: 6
          template:
            metadata:
              annotations: {lahar/run-for: 2h}
            spec:
              restartPolicy: Never
              containers:
                - name: main
                  image: train
                  resources:
                    limits: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 2}
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata:
      name: second
      annotations: {lahar/arrive-after: 30m}
    spec: *training
