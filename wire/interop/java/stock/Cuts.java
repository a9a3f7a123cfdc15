import com.sun.messaging.XAConnectionFactory;
import jakarta.jms.*;
import java.util.concurrent.CountDownLatch;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** The first address is a node's. The second leads there too, but the test cuts it at one packet. */
final class Cuts extends Scenarios {
    private boolean reconnect;
    private volatile boolean done;

    /** The cut comes in place of the reply to an acknowledgement, which the node has had. */
    public void automaticReceive() throws Exception {
        send(session(0), queue(), "first", "second");
        MessageConsumer cut = session(1).createConsumer(queue());
        refused(JMSException.class, () -> cut.receive(TIMEOUT_MS));
        MessageConsumer consumer = session(0).createConsumer(queue());
        check(expect(consumer, "first").getJMSRedelivered(), "it is not marked");
        expect(consumer, "second");
    }

    /** The cut follows the PING_REPLY, which the client's reader may send before receive has returned. */
    public void automaticReceiveAfterPing() throws Exception {
        Session session = session(0);
        for (String text : numbers(0, 20)) {
            Queue queue = queue(name + text);
            send(session, queue, text);
            expect(session(1).createConsumer(queue), text);
            expectNoMore(session, queue, session.createConsumer(queue));
        }
    }

    /** The cut comes in place of the first PING_REPLY, and the listener has gone on to the second message. */
    public void automaticListener() throws Exception {
        send(session(0), queue(), "first", "second");
        MessageConsumer cut = session(1).createConsumer(queue());
        awaitPrefetch(cut, 2);
        CountDownLatch left = new CountDownLatch(2);
        cut.setMessageListener(listener(message -> {
            left.countDown();
            if (left.getCount() == 0) {
                expectDelivery(2, session(0).createConsumer(queue()), "first", "second");
                done = true;
            }
        }));
        eventually("both messages to come again", () -> done);
    }

    /** Another JVM has prepared a branch, and the cut comes in place of its COMMIT. */
    public void recoveredCommit() throws Exception {
        XAResource cut = resource(1);
        Xid[] before = cut.recover(XAResource.TMSTARTRSCAN);
        refused(XAException.class, () -> cut.commit(before[0], false));
        equal(before.length, resource(0).recover(XAResource.TMSTARTRSCAN).length, "branches in doubt");
    }

    /** A client that reconnects needs a system property for the same. */
    public void recoveredCommitWithReconnect() throws Exception {
        System.setProperty("imq.ra.turnOffXATracking", "true");
        reconnect = true;
        recoveredCommit();
    }

    private XAResource resource(int node) throws JMSException {
        return configure(new XAConnectionFactory(), node, "imqReconnectEnabled", "" + reconnect).createXAConnection().createXASession().getXAResource();
    }
}
