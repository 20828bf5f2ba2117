"""The `config` and `context` that a run's graph, and its factory, are given."""

import dataclasses
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel, ValidationError

from interlock.protocol import options
from interlock.protocol.wire import Job
from interlock.runtime.langgraph.guard import results
from interlock.runtime.langgraph.loading.factories import Graph
from interlock.runtime.langgraph.persistence.checkpoints import RUN_MARK


class BadContext(Exception):
    pass


def config_of(job: Job) -> RunnableConfig:
    given = job.options.config
    settings = {k: v for k, v in job.options.settings.items() if not options.is_reserved(k)}
    ours = {
        "thread_id": job.thread_id,
        "graph_id": job.agent,
        "assistant_id": job.agent,
        "langgraph_auth_user_id": job.requester,
    }
    metadata = {**given.get("metadata", {}), RUN_MARK: job.run_id}
    return cast(RunnableConfig, {**given, "configurable": settings | ours, "metadata": metadata})


def context_of(job: Job, graph: Graph) -> Any:
    """As on the Agent Server, a context class gets its defaults and only the fields that it has."""
    schema: Any = graph.context_schema
    given = job.options.settings
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        names = {name for key, each in schema.model_fields.items() for name in (key, each.alias)}
    elif isinstance(schema, type) and dataclasses.is_dataclass(schema):
        names = {field.name for field in dataclasses.fields(schema) if field.init}
    else:
        return given if given or schema else None
    try:
        return schema(**{name: value for name, value in given.items() if name in names})
    except (TypeError, ValidationError) as error:
        if not given:
            return None
        # Pydantic's own message would repeat the values.
        problem = results.describe_invalid(error)
        raise BadContext(f"The context does not fit {schema.__name__}. {problem}") from None
