# The JSON Schema (draft 7) of parameters.yaml, whose comments say what each key means.

type: object
additionalProperties:
  type: object
  additionalProperties: false
  properties:
    strings: {$ref: "#/definitions/names_by_function"}
    outputs: {$ref: "#/definitions/names_by_function"}
    also_inputs: {$ref: "#/definitions/names_by_function"}
    addresses: {$ref: "#/definitions/names_by_function"}
    inserted_after: {$ref: "#/definitions/names_by_function"}
    copy_sizes: {$ref: "#/definitions/names"}
    fixed_structures: {$ref: "#/definitions/names"}
    changed_signature: {$ref: "#/definitions/names"}
    data_sizes:
      type: array
      items:
        type: object
        additionalProperties: false
        required: [first, last, size]
        properties:
          first: {$ref: "#/definitions/release"}
          last: {$ref: "#/definitions/release"}
          size: {type: integer, minimum: 1}

definitions:
  name: {type: string, pattern: "^[A-Za-z0-9_*]+$"}
  names: {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/definitions/name"}}
  names_by_function:
    type: object
    propertyNames: {$ref: "#/definitions/name"}
    additionalProperties: {$ref: "#/definitions/names"}
  release: {type: array, minItems: 2, maxItems: 2, items: {type: integer, minimum: 0}}
