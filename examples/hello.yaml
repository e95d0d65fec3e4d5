# Two pods that start together or not at all.
#   lahar apply -f examples/hello.yaml
#   lahar logs -f job/hello
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: hello
spec:
  minAvailable: 2
  plugins:
    env: []
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sh, -c, 'echo "hello from rank $VC_TASK_INDEX"']
              resources:
                requests: {cpu: 100m}
