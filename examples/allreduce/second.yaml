# One of these ranks would fit beside first.yaml's. Since all three do not, none starts.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: second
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
                - {name: STEP_SECONDS, value: "0.3"}
                - name: GANG
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['scheduling.k8s.io/group-name']
              resources:
                requests: {cpu: 100m}
