flow: sensors
tests:
  - name: a late reading is history, and an impossible one a dead letter
    given:
      messages:
        - topic: plant/oven-1/temperature
          value: {reading_id: 2, celsius: 182.25, measured_at: 1799054160000}
        - topic: plant/oven-1/temperature
          value: {reading_id: 1, celsius: 180.5, measured_at: 1799054100000}
        - topic: plant/oven-2/temperature
          value: {reading_id: 1, celsius: -999, measured_at: 1799054100000}
    expect:
      ignore: [measured_at]
      rows:
        history:
          - {machine: oven-1, reading_id: 2, celsius: 182.25}
          - {machine: oven-1, reading_id: 1, celsius: 180.5}
        latest:
          - {machine: oven-1, reading_id: 2, celsius: 182.25}
      deadLetters: [{reason: the sensor may be broken}]
