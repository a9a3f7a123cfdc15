import com.arjuna.ats.arjuna.common.arjPropertyManager;
import com.arjuna.ats.arjuna.common.recoveryPropertyManager;
import com.arjuna.ats.arjuna.recovery.RecoveryManager;
import com.arjuna.ats.internal.jta.recovery.arjunacore.XARecoveryModule;
import com.arjuna.ats.jta.common.jtaPropertyManager;
import com.arjuna.ats.jta.recovery.XAResourceRecoveryHelper;
import com.sun.messaging.XAConnectionFactory;
import jakarta.jms.*;
import jakarta.transaction.TransactionManager;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import javax.transaction.xa.XAResource;

/** Narayana dies in the middle of two transactions, and recovers them in another JVM. The argument is the folder of its log. */
final class Narayana extends Scenarios {
    private static final List<String> TEXTS = List.of("decided", "undecided");

    static TransactionManager manager(String log) throws Exception {
        System.setProperty("ObjectStoreEnvironmentBean.objectStoreDir", log);
        arjPropertyManager.getCoreEnvironmentBean().setNodeIdentifier("interop");
        arjPropertyManager.getCoordinatorEnvironmentBean().setTransactionStatusManagerEnable(false); // it would open a port
        return com.arjuna.ats.jta.TransactionManager.transactionManager();
    }

    /** Each transaction moves a message from one connection to another. One stops after its decision, and one before. */
    public void crash() throws Exception {
        TransactionManager manager = manager(args.get(0));
        CountDownLatch stopped = new CountDownLatch(TEXTS.size());
        for (String text : TEXTS) {
            send(session(0), queue(text), text);
            background(() -> {
                XASession from = xaSession(0);
                XASession to = xaSession(1);
                boolean decides = text.equals("decided");
                manager.begin();
                manager.getTransaction().enlistResource(new Stopping(from.getXAResource(), decides ? "commit" : "never", stopped));
                manager.getTransaction().enlistResource(new Stopping(to.getXAResource(), decides ? "commit" : "prepare", stopped));
                expect(from.createConsumer(queue(text)), text);
                send(to, queue("moved"), text);
                manager.commit();
            });
        }
        stopped.await();
        equal(3, inDoubt(), "prepared branches");
    }

    /** The first scan goes to the second address, which the test cuts at every COMMIT. */
    public void recover() throws Exception {
        manager(args.get(0));
        jtaPropertyManager.getJTAEnvironmentBean().setXaRecoveryNodes(List.of("interop"));
        jtaPropertyManager.getJTAEnvironmentBean().setOrphanSafetyInterval(0);
        recoveryPropertyManager.getRecoveryEnvironmentBean().setRecoveryBackoffPeriod(1);
        RecoveryManager recovery = RecoveryManager.manager(RecoveryManager.DIRECT_MANAGEMENT);
        int[] node = {1};
        XARecoveryModule.getRegisteredXARecoveryModule().addXAResourceRecoveryHelper(new XAResourceRecoveryHelper() {
            @Override
            public boolean initialise(String parameters) {
                return true;
            }

            @Override
            public XAResource[] getXAResources() throws JMSException {
                return new XAResource[] {xaSession(node[0]).getXAResource()};
            }
        });
        recovery.scan();
        Main.stopAt("scanned");
        node[0] = 0;
        eventually("recovery", () -> {
            recovery.scan();
            return inDoubt() == 0;
        });

        Session session = session(0);
        MessageConsumer moved = session.createConsumer(queue("moved"));
        expectNoMoreAfter(session, "moved", moved, "decided");
        expectNoMoreAfter(session, "undecided", session.createConsumer(queue("undecided")), "undecided");
        expectEmpty(queue("decided"));
    }

    private static void expectNoMoreAfter(Session session, String queue, MessageConsumer consumer, String text) throws JMSException {
        send(session, queue(queue), "marker");
        expect(consumer, text, "marker");
    }

    private XASession xaSession(int node) throws JMSException {
        XAConnection connection = configure(new XAConnectionFactory(), node).createXAConnection();
        connection.start();
        return connection.createXASession();
    }

    private int inDoubt() throws Exception {
        return xaSession(0).getXAResource().recover(XAResource.TMSTARTRSCAN).length;
    }
}
