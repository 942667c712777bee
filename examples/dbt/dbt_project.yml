name: shop
profile: shop
flags:
  send_anonymous_usage_stats: false
# build.sh puts the output of `wap view` here, for the models after the gate.
on-run-start: "{{ env_var('ORDERS_VIEW', '') }}"
