sources:
  - name: wap
    schema: main
    tables:
      - name: orders_signalled
