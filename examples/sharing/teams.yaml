# Two teams each deserve 8 of 16 GPUs. Vision's sweep borrows all 16. After an hour speech's gang
# comes, and exactly 8 of the sweep's pods are evicted for it. They run again when it has ended.
#   lahar simulate -f examples/sharing/teams.yaml --config examples/sharing/scheduler.conf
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

  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: research}
    spec:
      deserved: {nvidia.com/gpu: 16}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: vision}
    spec: &team
      parent: research
      deserved: {nvidia.com/gpu: 8}
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: speech}
    spec: *team

  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata: {name: sweep}
    spec:
      queue: vision
      minAvailable: 1
      tasks:
        - name: trial
          replicas: 16
          minAvailable: 1
          template:
            metadata:
              annotations: {lahar/run-for: 4h}
            spec:
              restartPolicy: Never
              containers:
                - name: main
                  image: train
                  resources:
                    limits: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 1}
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata:
      name: train
      annotations: {lahar/arrive-after: 1h}
    spec:
      queue: speech
      tasks:
        - name: worker
          replicas: 2
          template:
            metadata:
              annotations: {lahar/run-for: 2h}
            spec:
              restartPolicy: Never
              containers:
                - name: main
                  image: train
                  resources:
                    limits: {cpu: 16, memory: 128Gi, nvidia.com/gpu: 4}
