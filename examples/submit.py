"""Submit a gang to the running stack, wait for it, and print what each rank said."""

from lahar.client import Client, Task

workers = Task(
    name="worker",
    replicas=2,
    image="busybox",
    command=["sh", "-c", 'echo "hello from rank $VC_TASK_INDEX"'],
    resources={"cpu": "100m"},
)

with Client() as client:
    job = client.submit_job(workers, plugins=["env"])
    client.wait("job", job.name, "Completed", timeout=60)
    for pod in client.list("pods", selector=f"volcano.sh/job-name={job.name}"):
        print(b"".join(client.logs(pod["metadata"]["name"])).decode(), end="")
    client.delete("job", job.name)
