flow: replica
tests:
  - name: an update changes its row, and a delete removes one
    given:
      tables:
        copies/products:
          key: id
          rows: [{id: 1, name: Tea}, {id: 2, name: Cup}]
      messages:
        - topic: inventory.public.products
          key: {id: 1}
          value:
            schema: &schema
              type: struct
              name: inventory.public.products.Envelope
              fields:
                - &row
                  field: before
                  type: struct
                  optional: true
                  fields: [{field: id, type: int32}, {field: name, type: string, optional: true}]
                - {<<: *row, field: after}
                - {field: source, type: struct, fields: [{field: table, type: string}]}
                - {field: op, type: string}
            payload: {op: u, before: null, after: {id: 1, name: Green tea}, source: {table: products}}
        - topic: inventory.public.products
          key: {id: 2}
          value:
            schema: *schema
            payload: {op: d, before: {id: 2}, after: null, source: {table: products}}
    expect:
      rows:
        copies/products: [{id: 1, name: Green tea}]
