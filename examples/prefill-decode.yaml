# Two spines of two leaves, for the simulator. A notebook has one GPU under the first spine, so the
# server goes under the second: its prefill pods in one leaf, and its decode pods in the other.
#   lahar simulate -f examples/prefill-decode.yaml
apiVersion: v1
kind: List
items:
  - apiVersion: batch.volcano.sh/v1alpha1
    kind: Job
    metadata:
      name: serve
      annotations: {lahar/arrive-after: 1m}
    spec:
      networkTopology: {mode: hard, highestTierName: spine}
      tasks:
        - name: prefill
          replicas: 2
          networkTopology: {mode: hard, highestTierName: leaf}
          template:
            spec:
              containers:
                - {name: main, image: serve, resources: {limits: {nvidia.com/gpu: 8}}}
        - name: decode
          replicas: 4
          template:
            spec:
              containers:
                - {name: main, image: serve, resources: {limits: {nvidia.com/gpu: 4}}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: notebook}
    spec:
      schedulerName: volcano
      containers:
        - {name: main, image: notebook, resources: {limits: {nvidia.com/gpu: 1}}}

  - apiVersion: topology.volcano.sh/v1alpha1
    kind: HyperNode
    metadata: {name: leaf-a}
    spec: {tier: 1, tierName: leaf, members: [{type: Node, selector: {regexMatch: {pattern: ^gpu-a}}}]}
  - apiVersion: topology.volcano.sh/v1alpha1
    kind: HyperNode
    metadata: {name: leaf-b}
    spec: {tier: 1, tierName: leaf, members: [{type: Node, selector: {regexMatch: {pattern: ^gpu-b}}}]}
  - apiVersion: topology.volcano.sh/v1alpha1
    kind: HyperNode
    metadata: {name: leaf-c}
    spec: {tier: 1, tierName: leaf, members: [{type: Node, selector: {regexMatch: {pattern: ^gpu-c}}}]}
  - apiVersion: topology.volcano.sh/v1alpha1
    kind: HyperNode
    metadata: {name: leaf-d}
    spec: {tier: 1, tierName: leaf, members: [{type: Node, selector: {regexMatch: {pattern: ^gpu-d}}}]}
  - apiVersion: topology.volcano.sh/v1alpha1
    kind: HyperNode
    metadata: {name: spine-1}
    spec:
      tier: 2
      tierName: spine
      members:
        - {type: HyperNode, selector: {exactMatch: {name: leaf-a}}}
        - {type: HyperNode, selector: {exactMatch: {name: leaf-b}}}
  - apiVersion: topology.volcano.sh/v1alpha1
    kind: HyperNode
    metadata: {name: spine-2}
    spec:
      tier: 2
      tierName: spine
      members:
        - {type: HyperNode, selector: {exactMatch: {name: leaf-c}}}
        - {type: HyperNode, selector: {exactMatch: {name: leaf-d}}}

  - apiVersion: v1
    kind: Node
    metadata: {name: gpu-a0}
    status: &node
      allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-a1}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-b0}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-b1}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-c0}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-c1}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-d0}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-d1}, status: *node}
