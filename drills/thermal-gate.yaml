title: A hot GPU cordons its node, and pages
kind: gate
alert: GpuThermalHeadroomCritical
expect: [cordon, page]
schedule: "0 10 * * 1-5"
