"""Admissions that are shared, and that nobody waits for any more."""

import asyncio

from lahar.v1 import agent_pb2 as pb
from lahar_agent_scheduler.calls import Form
from lahar_agent_scheduler.forms import Forms, key_of
from tests.support.waiting import eventually_async


class SlowAdmission:
    form_seconds = 60

    def __init__(self):
        self.begun = self.under_way = 0
        self.may_end = asyncio.Event()

    async def admit(self, drafted, user):
        self.begun += 1
        self.under_way += 1
        try:
            await self.may_end.wait()
        finally:
            self.under_way -= 1
        return Form(drafted, None, [])


async def test_an_admission_goes_on_for_as_long_as_someone_waits_for_it():
    back_end = SlowAdmission()
    forms = Forms(back_end, on_kubernetes=False)

    def ask(image):
        request = pb.PlaceRequest(pod={"image": image})
        return asyncio.create_task(forms.admit(key_of(request, None), request, None))

    leaver, stayer, loner = ask("shared"), ask("shared"), ask("its-own")
    await eventually_async(lambda: back_end.under_way == 2)
    leaver.cancel()
    loner.cancel()
    await eventually_async(lambda: back_end.under_way == 1)
    back_end.may_end.set()
    assert await stayer is await ask("shared")
    assert back_end.begun == 2
