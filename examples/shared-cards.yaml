# Two cards of 40 GB, for the simulator. Six small servers share one, which leaves the other whole.
#   lahar simulate -f examples/shared-cards.yaml
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-0
      annotations:
        volcano.sh/node-vgpu-register: "GPU-a,10,40960,NVIDIA-A100,true,hami-core:GPU-b,10,40960,NVIDIA-A100,true,hami-core:"
    status:
      allocatable: {cpu: 64, memory: 512Gi, pods: 110, volcano.sh/vgpu-number: 20}
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata: {name: serve}
    spec:
      tasks:
        - name: server
          replicas: 6
          template:
            spec:
              containers:
                - name: main
                  image: serve
                  resources:
                    limits:
                      volcano.sh/vgpu-number: 1
                      volcano.sh/vgpu-memory: 6000
                      volcano.sh/vgpu-cores: 15
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata:
      name: tune
      annotations: {lahar/arrive-after: 1m}
    spec:
      tasks:
        - name: worker
          replicas: 1
          template:
            spec:
              containers:
                - name: main
                  image: train
                  resources:
                    limits: {volcano.sh/vgpu-number: 1}
