flow: revenue
tests:
  - name: the sales of a country are summarised
    given:
      tasks:
        sales_by_country:
          outputs:
            value: [[{country: DE, total: "19.90"}, {country: DE, total: "0.10"}]]
        summarise: {run: true}
        report: {}
    expect:
      state: SUCCESS
      tasks: {summarise: SUCCESS}
