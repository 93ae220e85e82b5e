"""ONNX Runtime's session entries, by what becomes of them here. docs/api.md has the same table."""

DISABLE_CPU_FALLBACK = "session.disable_cpu_ep_fallback"
DATA_FOLDER = "session.model_external_initializers_file_folder_path"
CONTEXT_PATH = "ep.context_file_path"
WRITE_CONTEXTS = "ep.context_enable"
SPINNING = "session.intra_op.allow_spinning"

OURS = frozenset({DISABLE_CPU_FALLBACK, DATA_FOLDER, CONTEXT_PATH})

FOR_THE_CPU = frozenset(
    {
        "mlas.disable_kleidiai",
        "mlas.enable_gemm_fastmath_arm64_bfloat16",
        "mlas.use_lut_gemm",
        "optimization.constant_folding_max_output_size_in_bytes",
        "optimization.disable_specified_optimizers",
        "optimization.enable_cast_chain_elimination",
        "optimization.enable_gelu_approximation",
        "session.disable_aot_function_inlining",
        "session.disable_double_qdq_remover",
        "session.disable_prepacking",
        "session.disable_qdq_constant_folding",
        "session.disable_quant_qdq",
        "session.dynamic_block_base",
        "session.enable_dq_matmulnbits_fusion",
        "session.enable_quant_qdq_cleanup",
        "session.force_spinning_stop",
        "session.graph_optimizations_loop_level",
        "session.inter_op.allow_spinning",
        "session.inter_op.spin_backoff_max",
        "session.inter_op.spin_duration_us",
        SPINNING,
        "session.intra_op.spin_backoff_max",
        "session.intra_op.spin_duration_us",
        "session.intra_op_thread_affinities",
        "session.qdq_matmulnbits_accuracy_level",
        "session.qdq_matmulnbits_block_size",
        "session.qdqisint8allowed",
        "session.set_denormal_as_zero",
        "session.use_device_allocator_for_initializers",
        "session.use_env_allocators",
        "session.x64quantprecision",
    }
)

# They are about a whole model or its files, so they would be wrong for a partition too.
WITHOUT_EFFECT = frozenset(
    {
        "ep.context_embed_mode",
        WRITE_CONTEXTS,
        "ep.context_model_external_initializers_file_name",
        "ep.context_node_name_prefix",
        "ep.dynamic.workload_type",
        "ep.enable_weightless_ep_context_nodes",
        "ep.share_ep_contexts",
        "ep.stop_share_ep_contexts",
        "session.allow_released_opsets_only",
        "session.collect_node_memory_stats_to_file",
        "session.debug_layout_transformation",
        "session.disable_model_compile",
        "session.fail_on_suboptimal_compiled_model",
        "session.layer_assignment_settings",
        "session.load_model_format",
        "session.node_partition_config_file",
        "session.optimized_model_external_initializers_file_name",
        "session.optimized_model_external_initializers_min_size_in_bytes",
        "session.record_ep_graph_assignment_info",
        "session.resource_cuda_partitioning_settings",
        "session.save_external_prepacked_constant_initializers",
        "session.save_model_format",
        "session.strict_shape_type_inference",
        "session.use_external_initializer_file_buffers_directly",
        "session.use_memory_mapped_ort_model",
        "session.use_ort_model_bytes_directly",
        "session.use_ort_model_bytes_for_initializers",
    }
)

KNOWN = OURS | FOR_THE_CPU | WITHOUT_EFFECT


def goes_to_the_cpu(key: str) -> bool:
    """An unknown one does, since a later onnxruntime may know it."""
    return key not in OURS and key not in WITHOUT_EFFECT and not key.startswith("ep.")


def describe_ignored(key: str, value: str) -> str | None:
    """The subject of a warning that it has no effect. None if it has one, or asks for what happens anyway."""
    if key in OURS or key in FOR_THE_CPU or (key in WITHOUT_EFFECT and value in ("", "0")):
        return None
    if key == "session.load_model_format" and value == "ONNX":
        return None
    if goes_to_the_cpu(key):
        return f"Apart from what the CPU provider makes of it, the unknown session entry {key}"
    return f"The session entry {key}"
