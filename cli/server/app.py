"""The ASGI application: routes, error responses and Prometheus metrics."""

import time
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import agree_decode
from agree_decode.cli.server import schemas
from agree_decode.cli.server.batching import QueueFullError, RequestBatcher
from agree_decode.cli.server.service import Job, Service
from agree_decode.runtime import AgreeDecodeError, InputError, OptionError

_ENDPOINTS = ("/decode", "/score", "/pronounce", "/rerank")
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": schemas.Results},
    413: {"description": "The body is larger than --max-request-bytes."},
    422: {"model": schemas.Error, "description": "The request is invalid, or exceeds a limit."},
    503: {"model": schemas.Error, "description": "The queue is full."},
}


class _Metrics:
    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        common: dict[str, Any] = {"namespace": "agree_decode", "registry": self.registry}
        self.request_seconds = prometheus.Histogram(
            "request_seconds", "Time to answer a request.", ["endpoint", "status"], **common
        )
        self.batch_items = prometheus.Histogram(
            "batch_items",
            "Inputs in a batch.",
            ["endpoint"],
            buckets=[4**exponent for exponent in range(7)],
            **common,
        )
        self.queue_length = prometheus.Gauge(
            "queue_length", "Requests that wait for a batch.", ["endpoint"], **common
        )


class _RequestTimer:
    """ASGI middleware. It ignores other paths, so that clients cannot create metric labels."""

    def __init__(self, app: ASGIApp, histogram: prometheus.Histogram) -> None:
        self._app = app
        self._histogram = histogram

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.perf_counter()

        async def send_and_observe(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["path"] in _ENDPOINTS:
                seconds = time.perf_counter() - start_time
                self._histogram.labels(scope["path"], message["status"]).observe(seconds)
            await send(message)

        await self._app(scope, receive, send_and_observe)


async def _build_error_response(_request: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            detail = error.errors()[0]
            message = f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}"
            return JSONResponse({"error": message}, 422)
        case HTTPException():
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)
        case QueueFullError():
            return JSONResponse({"error": str(error)}, 503, {"Retry-After": "1"})
    status = 422 if isinstance(error, InputError | OptionError) else 500
    return JSONResponse({"error": str(error)}, status)


def create_app(service: Service, *, is_batching: bool = True) -> FastAPI:
    # The interactive pages are off, because they load scripts from other hosts.
    app = FastAPI(
        title="agree-decode", version=agree_decode.__version__, docs_url=None, redoc_url=None
    )
    metrics = _Metrics()
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=service.limits.max_request_bytes)
    app.add_middleware(_RequestTimer, histogram=metrics.request_seconds)
    for error_type in (RequestValidationError, HTTPException, QueueFullError, AgreeDecodeError):
        app.add_exception_handler(error_type, _build_error_response)

    def create_batcher(endpoint: str) -> RequestBatcher:
        on_batch = metrics.batch_items.labels(endpoint).observe
        batcher = RequestBatcher(service.limits.max_queue, on_batch, is_batching=is_batching)
        metrics.queue_length.labels(endpoint).set_function(lambda: batcher.queue_length)
        return batcher

    batchers = {endpoint: create_batcher(endpoint) for endpoint in _ENDPOINTS}

    async def run_job(endpoint: str, job: Job) -> Response:
        return JSONResponse({"results": await batchers[endpoint].submit_items(*job)})

    @app.post("/decode", responses=_RESPONSES)
    async def decode(request: schemas.DecodeRequest) -> Response:
        """Search for the best outputs of each source."""
        return await run_job("/decode", service.build_decode_job(request))

    @app.post("/score", responses=_RESPONSES)
    async def score(request: schemas.ScoreRequest) -> Response:
        """Score each pair in both directions."""
        return await run_job("/score", service.build_score_job(request))

    @app.post("/pronounce", responses=_RESPONSES)
    async def pronounce(request: schemas.PronounceRequest) -> Response:
        """Convert English texts to phones."""
        return await run_job("/pronounce", service.build_pronounce_job(request))

    @app.post("/rerank", responses=_RESPONSES)
    async def rerank(request: schemas.RerankRequest) -> Response:
        """Rescore each n-best list with the server's features, and rank it with its weights."""
        return await run_job("/rerank", service.build_rerank_job(request))

    @app.get("/health")
    async def get_health() -> dict[str, Any]:
        """Report the version and the names of the models. The first model is the default."""
        return {"status": "ok", "version": agree_decode.__version__, "models": [*service.models]}

    @app.get("/metrics", response_class=Response)
    async def get_metrics() -> Response:
        """Report the metrics in the Prometheus text format."""
        body = prometheus.generate_latest(metrics.registry)
        return Response(body, media_type=prometheus.CONTENT_TYPE_LATEST)

    return app
