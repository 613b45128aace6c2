"""serve.py SERVICE DIR PORT: run one OpenStack API on 127.0.0.1."""
import contextlib, functools, gc, os, signal, sqlite3, sys, threading, time, types
import waitress

name, lab, port = sys.argv[1], sys.argv[2], int(sys.argv[3])
del sys.argv[1:]  # the services parse the command line themselves
database = f"{lab}/state/{name}.db"
fresh = not os.path.exists(database)
writer = threading.Lock()  # SQLite has no row locks, so requests and the worker take turns


def sql(statement, *args):
    with contextlib.closing(sqlite3.connect(database)) as db, db:
        db.execute(statement, args)


def keep_connections():
    """Pool SQLite's connections as MySQL's are. Opening one for each query takes most of a request's time."""
    import sqlalchemy
    from oslo_db.sqlalchemy import engines
    create = sqlalchemy.create_engine

    def pooled(url, **options):
        engine = create(url, **{**options, "poolclass": sqlalchemy.pool.QueuePool, "max_overflow": -1, "query_cache_size": 5000})
        # oslo.db notes an open transaction on the connection, and expects that to be thrown away.
        sqlalchemy.event.listen(engine, "checkin", lambda _, record: record.info.pop("in_transaction", None))
        return engine

    sqlalchemy.create_engine = pooled
    engines._connect_ping_listener = lambda connection, branch: None


def keystone():
    # The catalog follows the base port of this run.
    for offset, kind in enumerate(["identity", "network", "key-manager", "load-balancer"]):
        url = f"http://127.0.0.1:{port + offset}" + ("/v3" if kind == "identity" else "")
        sql("UPDATE endpoint SET url = ? WHERE service_id IN "
            "(SELECT id FROM service WHERE type = ?)", url, kind)
    from keystone.server import wsgi
    return wsgi.initialize_public_application()


def neutron():
    from neutron.common import config
    keep_connections()
    config.register_common_config_options()
    config.init(["--config-file", f"{lab}/etc/neutron.conf"])
    config.setup_logging()
    config.set_config_defaults()
    from neutron.db.migration.models import head  # loads every model
    from neutron_lib.db import api
    from sqlalchemy import orm
    orm.configure_mappers()
    if fresh:  # the migrations need MySQL or PostgreSQL; the models do not
        head.get_metadata().create_all(api.CONTEXT_WRITER.get_engine())
    return config.load_paste_app("neutron")


def barbican():
    from barbican.model import models
    from paste import deploy
    import sqlalchemy
    if fresh:
        models.BASE.metadata.create_all(sqlalchemy.create_engine(f"sqlite:///{database}"))
    return deploy.loadapp(f"config:{lab}/etc/barbican-paste.ini")


def octavia():
    from octavia.api import app
    keep_connections()
    application = app.setup_app(argv=["octavia", "--config-file", f"{lab}/etc/octavia.conf"])
    if fresh:  # as Octavia's own functional tests do
        from octavia.db import api, base_models
        from octavia.tests.functional.db import base
        base_models.BASE.metadata.create_all(api.get_engine())
        base.OctaviaDBTestBase("setUp")._seed_lookup_tables(api.get_session())
    stand_in_for_nova_and_amphorae()
    repair_fully_populated_create()
    start_octavia_worker()
    return application


def stand_in_for_nova_and_amphorae():
    """Teach the no-op drivers to plug real Neutron ports, and to fail on demand."""
    from octavia.amphorae.drivers.noop_driver.driver import NoopAmphoraLoadBalancerDriver
    from octavia.common import utils
    from octavia.compute.drivers.noop_driver.driver import NoopComputeDriver

    # Octavia would load the driver and ask Neutron for its extensions again in each task.
    utils.get_network_driver = functools.cache(utils.get_network_driver)

    def client():
        return utils.get_network_driver().neutron_client

    def attach(self, compute_id, network_id=None, ip_address=None, port_id=None):
        device = {"device_id": compute_id, "device_owner": "compute:nova"}
        if port_id:
            p = client().update_port(port_id, {"port": device})["port"]
        else:
            p = client().create_port({"port": {"network_id": network_id, **device}})["port"]
        return types.SimpleNamespace(
            port_id=p["id"], net_id=p["network_id"], fixed_ips=p["fixed_ips"])

    def detach(self, compute_id, port_id):
        if client().show_port(port_id)["port"]["name"]:  # made by Octavia, so kept
            client().update_port(port_id, {"port": {"device_id": "", "device_owner": ""}})
        else:
            client().delete_port(port_id)

    def delete(self, compute_id):
        for p in client().list_ports(device_id=compute_id)["ports"] if compute_id else []:
            detach(self, compute_id, p["id"])

    def update(self, loadbalancer):
        if os.path.exists(f"{lab}/fail"):
            raise RuntimeError("failure requested by the lab's fail file")

    NoopComputeDriver.attach_network_or_port = attach
    NoopComputeDriver.detach_port = detach
    NoopComputeDriver.delete = delete
    NoopAmphoraLoadBalancerDriver.update = update


def repair_fully_populated_create():
    """Work around two bugs of Octavia 11.0.0 in creating a whole tree at once."""
    from octavia.controller.worker.v2.controller_worker import ControllerWorker
    from octavia.controller.worker.v2.flows.load_balancer_flows import LoadBalancerFlows
    from octavia.controller.worker.v2.tasks.network_tasks import GetAmphoraeNetworkConfigs

    run_flow, listener_tasks = ControllerWorker.run_flow, LoadBalancerFlows._create_listeners_flow

    # The flow is not told of the listeners, so all children stay PENDING_CREATE.
    def with_keywords(self, flow, *args, store=None, **kwargs):
        run_flow(self, lambda: flow(*args, **kwargs), store=store)

    # Once it is told, one of its tasks lacks an input.
    def with_network_configs(self):
        tasks = listener_tasks(self)
        tasks.insert(3, GetAmphoraeNetworkConfigs(
            name="lab-network-configs", provides="amphorae_network_config"))
        return tasks

    ControllerWorker.run_flow = with_keywords
    LoadBalancerFlows._create_listeners_flow = with_network_configs


def start_octavia_worker():
    """Run the worker in this process, the only place the fake:/ transport reaches."""
    import oslo_messaging
    from octavia.common import constants, rpc
    from octavia.controller.queue.v2 import endpoints

    server = rpc.get_server(
        oslo_messaging.Target(topic=constants.TOPIC_AMPHORA_V2, server="lab"),
        [endpoints.Endpoints()])
    dispatch = server.dispatcher.dispatch

    def delayed(message):
        with open(f"{lab}/delay") as f:
            delay = float(f.read().strip() or 0)
        with writer:  # let the request that sent the message commit first
            pass
        time.sleep(delay)
        with writer:
            return dispatch(message)

    server.dispatcher.dispatch = delayed
    server.start()


def serve(application):
    log = open(f"{lab}/log/{name}.access", "a", buffering=1)

    def handle(env, start_response):
        method, began = env["REQUEST_METHOD"], time.time()

        def start(status, *rest):
            log.write(f"{began:.3f} {method} {env['REQUEST_URI']} {status[:3]} "
                      f"{time.time() - began:.3f} {env.get('HTTP_USER_AGENT', '-')}\n")
            return start_response(status, *rest)

        # Reads take turns too: side by side with the worker, status polls would use up most of the processor.
        with writer:
            return application(env, start)

    gc.freeze()  # the services' own modules are most of what a collection would walk
    gc.set_threshold(50_000)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Neutron would swallow it
    server = waitress.create_server(handle, host="127.0.0.1", port=port, threads=32)
    open(f"{lab}/run/{name}.ready", "w").close()
    server.run()


sql("PRAGMA journal_mode = WAL")
serve(globals()[name]())
