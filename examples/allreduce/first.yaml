# Three ranks that take 300m of their queue's 400m. Apply setup.yaml first.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: first
spec:
  queue: research
  minAvailable: 3
  plugins:
    env: []
    svc: []
  tasks:
    - name: worker
      replicas: 3
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: python:3
              command: [python3, -c, $(PROGRAM)]
              envFrom:
                - configMapRef: {name: allreduce}
              env:
                - {name: STEP_SECONDS, value: "6"}
                - name: GANG
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['scheduling.k8s.io/group-name']
              resources:
                requests: {cpu: 100m}
