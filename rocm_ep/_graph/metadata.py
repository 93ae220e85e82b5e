"""What a model says about itself."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True)
class Metadata:
    """The attributes are those of onnxruntime's ModelMetadata."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def read_metadata(proto: "ModelProto") -> Metadata:
    return Metadata(
        _text(proto.producer_name),
        _text(proto.graph.name),
        _text(proto.domain),
        _text(proto.doc_string),
        _text(proto.graph.doc_string),
        proto.model_version,
        {_text(entry.key): _text(entry.value) for entry in proto.metadata_props},
    )


def write_metadata(metadata: Metadata, proto: "ModelProto") -> None:
    proto.producer_name = metadata.producer_name
    proto.graph.name = metadata.graph_name or proto.graph.name
    proto.domain = metadata.domain
    proto.doc_string = metadata.description
    proto.graph.doc_string = metadata.graph_description
    proto.model_version = metadata.version
    for key, value in metadata.custom_metadata_map.items():
        proto.metadata_props.add(key=key, value=value)


def _text(field: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="replace")
