id: weekly-report
description: Mails the sales since last Monday.

inputs:
  - {id: to, type: EMAIL, defaults: sales@example.com}

triggers:
  - {id: monday, type: schedule, cron: "0 8 * * MON", timezone: Europe/Berlin, catchUp: last}

tasks:
  - id: sales
    type: postgresQuery
    connection: warehouse
    sql: |
      select country, count(*) as orders, sum(total) as revenue
      from sales
      where sold_at >= :since and sold_at < :until
      group by country
      order by revenue desc
    # A run that somebody starts has no trigger, and takes the last seven days.
    parameters:
      since: "{{ trigger.previous ?? (execution.startDate | dateAdd(-7, 'DAYS')) }}"
      until: "{{ trigger.date ?? execution.startDate }}"
    fetchType: STORE  # the rows go to a file of the run, however many they are

  - id: any
    type: if
    condition: "{{ outputs.sales.size > 0 }}"
    then:
      - {id: attachment, type: ionToCsv, from: "{{ outputs.sales.uri }}"}
      - id: send
        type: mail
        host: "{{ secret('SMTP_HOST') }}"
        port: "{{ secret('SMTP_PORT') }}"
        transportStrategy: SMTP_TLS
        username: "{{ secret('SMTP_USER') }}"
        password: "{{ secret('SMTP_PASSWORD') }}"
        from: Reports <reports@example.com>
        to: "{{ inputs.to }}"
        subject: The week's sales
        htmlTextContent: <p>The figures for <b>{{ outputs.sales.size }}</b> countries are attached.</p>
        attachments:
          - {name: sales.csv, uri: "{{ outputs.attachment.uri }}"}
