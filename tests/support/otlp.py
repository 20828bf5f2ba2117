"""Decodes what an OpenTelemetry collector was sent."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def resources_in(posts):
    requests = (ExportTraceServiceRequest.FromString(post.body) for post in posts)
    return [each for request in requests for each in request.resource_spans]


def spans_in(posts):
    scopes = (scope for each in resources_in(posts) for scope in each.scope_spans)
    return [span for scope in scopes for span in scope.spans]


def attributes_of(holder):
    def plain(value):
        found = getattr(value, value.WhichOneof("value"))
        return [*map(plain, found.values)] if value.HasField("array_value") else found

    return {each.key: plain(each.value) for each in holder.attributes}
