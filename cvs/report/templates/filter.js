// An element is filtered by those of data-nodes, data-family and data-status that it has.
(() => {
  const form = document.getElementById("cvs-filter");
  const columns = [...document.querySelectorAll("#cvs-matrix thead th")];
  form.addEventListener("input", () => {
    const node = form.node.value.trim().toLowerCase();
    const family = form.family.value;
    const status = form.status.value;
    const lacks = (listed, wanted) => wanted && listed !== undefined && !listed.split(" ").includes(wanted);
    for (const element of document.querySelectorAll("#cvs :is([data-nodes], [data-family], [data-status])")) {
      const data = element.dataset;
      const otherNode = data.nodes !== undefined && !data.nodes.toLowerCase().includes(node);
      element.hidden = Boolean(otherNode || lacks(data.family, family) || lacks(data.status, status));
    }
    for (const row of document.querySelectorAll("#cvs-matrix tbody tr")) {
      const cells = [...row.cells].slice(1);
      cells.forEach((cell, at) => (cell.hidden = columns[at + 1].hidden));
      row.hidden ||= Boolean(status) && !cells.some((cell) => !cell.hidden && cell.className === `cvs-${status}`);
    }
  });
})();
