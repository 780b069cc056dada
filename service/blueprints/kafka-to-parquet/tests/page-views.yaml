flow: page-views
tests:
  - name: a view keeps its offset, and its time becomes UTC
    given:
      records:
        - {page: /tea, duration_ms: 5400, viewed_at: "2027-01-05T00:30:00+01:00"}
    expect:
      ignore: [kafka_partition]
      rows:
        archive:
          - {page: /tea, duration_ms: 5400, viewed_at: "2027-01-04T23:30:00Z", kafka_offset: 0}
