"""Each fault breaks one thing, and returns once it has been replaced or has come back."""

import time

WORKER_PAUSE = 4.5  # Long enough for a takeover.


class Faults:
    def __init__(self, stack, nats, postgres, random, worker_program):
        self._stack, self._nats, self._postgres, self._random = stack, nats, postgres, random
        self._program = worker_program
        self.gateways = [stack.gateway, stack.spawn_gateway()]
        self._workers = [stack.spawn("worker", program=worker_program) for _ in range(2)]
        self._projector = stack.projector
        stack.wait_for(*self.gateways, *self._workers)

    def kill_worker(self):
        self._replace_worker("crash")

    def terminate_worker(self):
        self._replace_worker("terminate")

    def pause_worker(self):
        running = self._stack.running()
        worker = max(self._workers, key=lambda worker: running.get(worker.pid, 0))
        worker.pause()
        time.sleep(WORKER_PAUSE)
        worker.wake()

    def kill_gateway(self):
        index = self._random.randrange(len(self.gateways))
        self.gateways[index].crash()
        self.gateways[index] = self._stack.add("gateway", port=self.gateways[index].port)

    def kill_projector(self):
        self._projector.crash()
        self._projector = self._stack.add("projector")

    def kill_nats(self):
        self._restart(self._nats)

    def kill_postgres(self):
        self._restart(self._postgres)

    def unexpected_deaths(self):
        services = [*self.gateways, *self._workers, self._projector]
        return [f"{service.role} died by itself" for service in services if service.poll() is not None]

    def _replace_worker(self, how):
        running = self._stack.running()
        self._workers.sort(key=lambda worker: running.get(worker.pid, 0))
        getattr(self._workers.pop(), how)()
        self._workers.append(self._stack.add("worker", program=self._program))

    def _restart(self, server):
        server.kill()
        time.sleep(self._random.uniform(0, 2))
        server.start()
        self._stack.wait_for(*self._workers, self._projector)


KINDS = [
    "kill_worker",
    "terminate_worker",
    "pause_worker",
    "kill_gateway",
    "kill_projector",
    "kill_nats",
    "kill_postgres",
]
