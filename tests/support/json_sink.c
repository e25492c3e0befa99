/* A babeltrace2 plugin that prints each event as a line of JSON: [name, time, wall time, stream, fields].
 * The Python bindings would take several times as long. Its parameter `names` is an array of those wanted. */
#include <babeltrace2/babeltrace.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static void print_field(const bt_field *field);

static void print_string(const char *text) {
    putchar('"');
    for (const unsigned char *c = (const void *)text; *c; c++) {
        if (*c < ' ' || *c == '"' || *c == '\\') printf("\\u%04x", *c);
        else putchar(*c);
    }
    putchar('"');
}

static void print_real(double value) {
    if (isnan(value)) printf("NaN");
    else if (isinf(value)) printf(value < 0 ? "-Infinity" : "Infinity");
    else printf("%.17e", value);
}

static void print_integer(const bt_field *field, bt_field_class_type type) {
    bt_field_class_enumeration_mapping_label_array labels;
    uint64_t label_count = 0;
    if (type == BT_FIELD_CLASS_TYPE_UNSIGNED_ENUMERATION)
        bt_field_enumeration_unsigned_get_mapping_labels(field, &labels, &label_count);
    if (type == BT_FIELD_CLASS_TYPE_SIGNED_ENUMERATION)
        bt_field_enumeration_signed_get_mapping_labels(field, &labels, &label_count);
    if (label_count) print_string(labels[0]);
    else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER))
        printf("%" PRId64, bt_field_integer_signed_get_value(field));
    else printf("%" PRIu64, bt_field_integer_unsigned_get_value(field));
}

/* Prints the members of some structures as one object. */
static void print_structures(const bt_field *const *structures, int count) {
    const char *separator = "";
    putchar('{');
    for (const bt_field *const *each = structures; each < structures + count; each++) {
        if (!*each) continue;
        const bt_field_class *class = bt_field_borrow_class_const(*each);
        for (uint64_t i = 0; i < bt_field_class_structure_get_member_count(class); i++, separator = ",") {
            const bt_field_class_structure_member *member =
                bt_field_class_structure_borrow_member_by_index_const(class, i);
            printf("%s\"%s\":", separator, bt_field_class_structure_member_get_name(member));
            print_field(bt_field_structure_borrow_member_field_by_index_const(*each, i));
        }
    }
    putchar('}');
}

static void print_array(const bt_field *field) {
    putchar('[');
    for (uint64_t i = 0; i < bt_field_array_get_length(field); i++) {
        if (i) putchar(',');
        print_field(bt_field_array_borrow_element_field_by_index_const(field, i));
    }
    putchar(']');
}

static void print_field(const bt_field *field) {
    bt_field_class_type type = bt_field_get_class_type(field);
    if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_INTEGER)) print_integer(field, type);
    else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_ARRAY)) print_array(field);
    else if (type == BT_FIELD_CLASS_TYPE_STRUCTURE) print_structures(&field, 1);
    else if (type == BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL)
        print_real(bt_field_real_single_precision_get_value(field));
    else if (type == BT_FIELD_CLASS_TYPE_DOUBLE_PRECISION_REAL)
        print_real(bt_field_real_double_precision_get_value(field));
    /* For an empty string, babeltrace 2.0 has the right length but the text of an earlier event. */
    else if (type == BT_FIELD_CLASS_TYPE_STRING)
        print_string(bt_field_string_get_length(field) ? bt_field_string_get_value(field) : "");
    else printf("a field of a type that json_sink.c does not know");
}

static bt_bool is_wanted(const char *name, const bt_value *names) {
    uint64_t count = bt_value_array_get_length(names);
    for (uint64_t i = 0; i < count; i++)
        if (!strcmp(name, bt_value_string_get(bt_value_array_borrow_element_by_index_const(names, i)))) return BT_TRUE;
    return count == 0;
}

static void print_event(const bt_message *message, const bt_value *names) {
    const bt_event *event = bt_message_event_borrow_event_const(message);
    const char *name = bt_event_class_get_name(bt_event_borrow_class_const(event));
    if (!is_wanted(name, names)) return;
    const bt_clock_snapshot *clock = bt_message_event_borrow_default_clock_snapshot_const(message);
    int64_t wall_time = 0;
    bt_clock_snapshot_get_ns_from_origin(clock, &wall_time);
    const bt_field *scopes[] = {
        bt_packet_borrow_context_field_const(bt_event_borrow_packet_const(event)),
        bt_event_borrow_common_context_field_const(event),
        bt_event_borrow_specific_context_field_const(event),
        bt_event_borrow_payload_field_const(event),
    };
    putchar('[');
    print_string(name);
    printf(",%" PRIu64 ",%" PRId64 ",", bt_clock_snapshot_get_value(clock), wall_time);
    const char *path = bt_stream_get_name(bt_event_borrow_stream_const(event)), *slash = strrchr(path, '/');
    print_string(slash ? slash + 1 : path);
    putchar(',');
    print_structures(scopes, sizeof scopes / sizeof *scopes);
    puts("]");
}

/* A process has one sink. */
static const bt_value *wanted_names;
static bt_self_component_port_input *input;
static bt_message_iterator *messages;

static bt_component_class_initialize_method_status start(bt_self_component_sink *sink,
                                                         bt_self_component_sink_configuration *configuration,
                                                         const bt_value *parameters, void *data) {
    wanted_names = bt_value_map_borrow_entry_value_const(parameters, "names");
    bt_value_get_ref(wanted_names);
    return (int)bt_self_component_sink_add_input_port(sink, "in", NULL, &input);
}

static bt_component_class_sink_graph_is_configured_method_status attach(bt_self_component_sink *sink) {
    return (int)bt_message_iterator_create_from_sink_component(sink, input, &messages);
}

static bt_component_class_sink_consume_method_status consume(bt_self_component_sink *sink) {
    bt_message_array_const batch;
    uint64_t count;
    bt_message_iterator_next_status status = bt_message_iterator_next(messages, &batch, &count);
    for (uint64_t i = 0; status == BT_MESSAGE_ITERATOR_NEXT_STATUS_OK && i < count; i++) {
        if (bt_message_get_type(batch[i]) == BT_MESSAGE_TYPE_EVENT) print_event(batch[i], wanted_names);
        bt_message_put_ref(batch[i]);
    }
    return (int)status; /* All kinds of status share their numbers. */
}

BT_PLUGIN_MODULE();
BT_PLUGIN(tests);
BT_PLUGIN_SINK_COMPONENT_CLASS(json, consume);
BT_PLUGIN_SINK_COMPONENT_CLASS_INITIALIZE_METHOD(json, start);
BT_PLUGIN_SINK_COMPONENT_CLASS_GRAPH_IS_CONFIGURED_METHOD(json, attach);
