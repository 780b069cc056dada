flow: signups
tests:
  - name: large sign-ups go to sales, and a bad address nowhere
    given:
      text: |
        company,email,country,seats,signed_up
        North Mill,it@north-mill.example,DE,50,2027-01-04
        South Ferry,office@south-ferry.example,NZ,49,2027-01-05
        Blue Kiln,blue-kiln.example,DE,12,2027-01-05
      lookups:
        regions: [{country: DE, region: Europe}]
    expect:
      ignore: [email, country, signed_up]
      rows:
        sales: [{company: North Mill, seats: 50, region: Europe}]
        self_service: [{company: South Ferry, seats: 49, region: Other}]
      deadLetters:
        - {reason: not an email address}
