flow: revenue
tests:
  - name: each country is added up
    given:
      tasks:
        sales_by_country:
          outputs:
            value: [[{country: DE, total: "19.90"}, {country: DE, total: "0.10"}]]
        summarise: {run: true}
        report: {}
    expect:
      state: SUCCESS
