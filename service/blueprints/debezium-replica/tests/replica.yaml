flow: replica
tests:
  - name: an update changes its row, and a delete removes one
    given:
      messages:
        - {topic: inventory.public.products, change: insert, key: {id: 1}, value: {id: 1, name: Tea}}
        - {topic: inventory.public.products, change: insert, key: {id: 2}, value: {id: 2, name: Cup}}
        - {topic: inventory.public.products, change: update, key: {id: 1}, value: {id: 1, name: Pot}}
        - {topic: inventory.public.products, change: delete, key: {id: 2}, value: {id: 2, name: Cup}}
    expect:
      rows:
        copies/products: [{id: 1, name: Pot}]
