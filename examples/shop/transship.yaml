vars:
  publish: true

connections:
  exports: in/
  warehouse: out/${run:env}/shop.sqlite
  lake: out/${run:env}/lake/

pipelines:
  nightly:
    steps:
      load:
        from: exports
        to: warehouse
        streams:
          countries: {key: country}
          orders: {mode: merge, key: order, select: ["*", "!note"]}
      publish:
        when: "${var:publish}"
        from: warehouse
        to: lake
        streams:
          orders: {partition_by: [country]}
      totals:
        from: warehouse
        to: out/${run:env}/totals.csv
        as: totals
        sql: |
          select name as country, count(*) as orders, sum(total) as total
          from orders join countries using (country)
          where paid group by name order by total desc

environments:
  prod:
    connections:
      warehouse: {url: "postgres://etl@db/shop", password: "${secret:warehouse}"}
