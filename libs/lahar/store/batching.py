"""Sharing one round trip among the callers who ask while the one before it is under way."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Batcher(Generic[Question, Answer]):
    """`send` answers a list of questions in order. What it raises, all of their askers get.

    Invariant: nobody joins a batch that has been sent. A read could otherwise miss a write that
    was acknowledged before it was asked for.
    """

    def __init__(self, send: Callable[[list[Question]], Awaitable[Sequence[Answer]]]) -> None:
        self._send = send
        self._waiting: list[tuple[Question, asyncio.Future[Answer]]] = []
        self._sender: asyncio.Task[None] | None = None

    async def ask(self, question: Question) -> Answer:
        reply: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((question, reply))
        self._sender = self._sender or asyncio.create_task(self._send_all())
        return await reply

    def close(self) -> None:
        if self._sender:
            self._sender.cancel()

    async def _send_all(self) -> None:
        while batch := self._waiting:
            self._waiting = []
            try:
                answers = await self._send([question for question, _ in batch])
            except Exception as error:
                for _, reply in batch:
                    if not reply.cancelled():
                        reply.set_exception(error)
            else:
                for (_, reply), answer in zip(batch, answers, strict=True):
                    if not reply.cancelled():
                        reply.set_result(answer)
        self._sender = None
