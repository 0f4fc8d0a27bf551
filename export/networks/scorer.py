"""The graphs of the scorers. docs/bundles.md lists their tensors."""

from itertools import pairwise

from torch import nn

from agree_decode.export.graph_builder import FLOAT, INT32, INT64, GraphBuilder, Value
from agree_decode.export.networks.attention import (
    compute_attention_readout,
    compute_dot_energies,
    normalize_annotations,
    write_attention_mask,
    write_keys_and_values,
)
from agree_decode.export.networks.base import NetworkWriter, gather_parent_rows
from agree_decode.export.networks.cells import apply_fused_layer, apply_gelu, get_input_projection
from agree_decode.train.networks.scorer import BilingualRNN


class ScorerWriter(NetworkWriter):
    """Writes a scorer without attention."""

    network: BilingualRNN

    @property
    def _output_state_name(self) -> str:
        """The name of the state that is the input of the output layer."""
        has_readout = self.network.source_readout or self.network.attention
        return "readout" if has_readout else "rnn.hidden"

    def write_encoder(self, graph: GraphBuilder) -> None:
        """Sum each source's embeddings once. A step subtracts only those that it excludes."""
        task, settings = self.network.task, self.network.settings
        embeddings = self.network.source_embedding.weight
        feature_shape, context_shape = ["batch", "width"], [embeddings.shape[1]]
        if task.context == "topics":
            features = graph.add_float32_input("features", feature_shape)
            context = graph.op("MatMul", features, embeddings)
            self.write_memory(graph, "source", context, context_shape)
        else:
            features = graph.add_input("features", feature_shape, INT64)
        if task.has_bag:
            source_vectors = graph.op("Gather", embeddings, features)
            context = graph.op("ReduceSum", source_vectors, [1], keepdims=0)
            self.write_memory(graph, "source", context, context_shape)

        state_names = ["rnn.hidden"]
        if settings.cell == "lstm":
            state_names.append("rnn.cell")
        if self._output_state_name not in state_names:
            state_names.append(self._output_state_name)
        self._write_zero_states(graph, features, state_names)

    def write_step(self, graph: GraphBuilder) -> None:
        network = self.network
        inputs = self._embed_tokens(graph)
        if network.task.context != "none" and not network.source_readout:
            inputs = graph.add(inputs, self._compute_source_context(graph))
        if isinstance(network.recurrent, nn.LSTM):
            projected_input = graph.linear(inputs, *get_input_projection(network.recurrent))
            hidden = self.advance_lstm(graph, "rnn", network.recurrent, projected_input)
        else:
            parent_hidden = self.read_parent_state(graph, "rnn.hidden")
            recurrent_projection = graph.linear(parent_hidden, network.recurrent.weight)
            preactivation = graph.add(gather_parent_rows(graph, recurrent_projection), inputs)
            hidden = graph.op("Sigmoid", preactivation)
            if network.sigmoid_offset:
                hidden = graph.add(hidden, -network.sigmoid_offset)
            self.write_next_state(graph, "rnn.hidden", hidden)
        if network.source_readout:
            projected_hidden = graph.linear(hidden, *network.source_readout.parameters())
            preactivation = graph.add(projected_hidden, self._compute_source_context(graph))
            readout = graph.add(hidden, apply_gelu(graph, preactivation))
            self.write_next_state(graph, "readout", readout)

    def write_output_layer(self, graph: GraphBuilder) -> None:
        """Write the class-factored softmax, for rows that are sorted by word class.

        Each row is multiplied only by the weights of its own class.
        """
        network = self.network
        class_count = len(network.task.class_starts)
        hidden = self.read_parent_state(graph, self._output_state_name)
        row_counts = graph.add_input("class_row_counts", [class_count], INT64)
        scores_by_class = []
        for class_hidden, (start, stop) in zip(
            graph.add_node("Split", class_count, hidden, row_counts),
            pairwise(network.task.class_bounds.tolist()),
            strict=True,
        ):
            weight, bias = network.output.weight[start:stop], network.output.bias[start:stop]
            logits = graph.cast_to_float32(graph.linear(class_hidden, weight, bias))
            scores_by_class.append(graph.op("Reshape", graph.op("LogSoftmax", logits), [-1]))
        member_scores = graph.concat(scores_by_class, 0)
        class_logits = graph.linear(hidden, *network.class_output.parameters())
        class_scores = graph.op("LogSoftmax", graph.cast_to_float32(class_logits))
        member_indices = graph.add_input("member_indices", ["parents", 1], INT64)
        classes = graph.add_input("classes", ["parents", 1], INT64)
        scores = graph.add(
            graph.op("Gather", member_scores, member_indices),
            graph.op("GatherElements", class_scores, classes, axis=1),
        )
        graph.add_output("scores", scores, ["parents", 1], FLOAT)
        graph.add_output("class_scores", class_scores, ["parents", class_count], FLOAT)
        graph.add_output("member_scores", member_scores, ["members"], FLOAT)

    def _write_zero_states(self, graph: GraphBuilder, features: Value, names: list[str]) -> None:
        """Write initial states of one row, which all sources in the batch share."""
        size = self.network.settings.hidden_size
        zeros = graph.zeros(graph.op("Slice", features, [0], [1]), size)
        for name in names:
            self.write_initial_state(graph, name, zeros, size)

    def _embed_tokens(self, graph: GraphBuilder) -> Value:
        tokens = graph.add_input("tokens", ["rows"], INT64)
        return graph.op("Gather", self.network.target_embedding.weight, tokens)

    def _compute_source_context(self, graph: GraphBuilder) -> Value:
        context = self.read_memory(graph, "source", "row")
        if self.network.task.context == "less-one":
            removed_tokens = graph.add_input("removed", ["rows", "most"], INT64)
            vectors = graph.op("Gather", self.network.source_embedding.weight, removed_tokens)
            context = graph.op("Sub", context, graph.op("ReduceSum", vectors, [1], keepdims=0))
        return graph.op("Mul", context, graph.add_float32_input("scales", ["rows", 1]))


class AttentionScorerWriter(ScorerWriter):
    """Writes a scorer with `context="attention"`."""

    def write_encoder(self, graph: GraphBuilder) -> None:
        module = self.network.attention
        assert module
        source = graph.add_input("features", ["batch", "width"], INT64)
        lengths = graph.add_input("lengths", ["batch"], INT32)
        time_major_source = graph.op("Transpose", source)
        inputs = graph.op("Gather", self.network.source_embedding.weight, time_major_source)
        forward_outputs, forward_hidden, _ = apply_fused_layer(
            graph, module.ascending, inputs, lengths
        )
        backward_outputs, backward_hidden, _ = apply_fused_layer(
            graph, module.descending, inputs, lengths, reverse=True
        )
        annotations = graph.concat([forward_outputs, backward_outputs], 2)
        annotations = normalize_annotations(graph, annotations, module.keys.in_features)

        final_hidden = graph.concat([forward_hidden, backward_hidden], 1)
        summary = graph.linear(final_hidden, module.summary.weight)
        self.write_memory(graph, "summary", summary, [module.summary.out_features])
        key_weight = module.keys.weight * module.scale
        write_keys_and_values(graph, self, annotations, key_weight, module.values.weight)
        write_attention_mask(graph, self, source)
        state_names = ["rnn.hidden", "rnn.cell", "upper.hidden", "upper.cell", "readout"]
        self._write_zero_states(graph, source, state_names)

    def write_step(self, graph: GraphBuilder) -> None:
        network, module = self.network, self.network.attention
        assert module
        assert isinstance(network.recurrent, nn.LSTM)
        inputs = graph.add(self._embed_tokens(graph), self.read_memory(graph, "summary", "row"))
        projected_input = graph.linear(inputs, *get_input_projection(network.recurrent))
        hidden = self.advance_lstm(graph, "rnn", network.recurrent, projected_input)
        attention = graph.op("Softmax", compute_dot_energies(graph, self, hidden))
        readout = compute_attention_readout(
            graph, self, hidden, attention, readout_layer=module.readout, upper_layer=module.upper
        )
        self.write_next_state(graph, "readout", readout)
