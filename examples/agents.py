"""Place short-lived pods on the running stack, one and then several, and print what each said."""

import uuid

from lahar.client import AgentPod, Client, LaharError


def shell(script):
    return AgentPod(image="busybox", command=["sh", "-c", script], resources={"cpu": "50m"})


def finish(client, pod):
    client.wait("pod", pod.name, "Succeeded", timeout=60)
    print(b"".join(client.logs(pod.name)).decode(), end="")
    client.delete("pod", pod.name)


with Client() as client:
    question, turn = shell("echo the answer is 42"), uuid.uuid4().hex
    pod = client.place(question, request_id=turn, timeout=10)
    repeat = client.place(question, request_id=turn)
    finish(client, pod)
    print("a repeat makes no second pod:", repeat.uid == pod.uid)

    squares = [shell(f"echo {number} squared is $(({number} * {number}))") for number in range(4)]
    # Results come as they are ready, each with its pod's position.
    for _, result in sorted(client.place_many(squares)):
        if isinstance(result, LaharError):
            raise result
        finish(client, result)
