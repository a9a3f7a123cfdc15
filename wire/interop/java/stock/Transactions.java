import com.sun.messaging.XAConnectionFactory;
import jakarta.jms.*;
import javax.transaction.xa.XAResource;

/** Local and XA transactions on a healthy cluster. */
final class Transactions extends Scenarios {
    public void sendsAppearOnlyAtCommit() throws Exception {
        Session outside = session(1);
        MessageConsumer consumer = outside.createConsumer(queue());
        MessageConsumer subscriber = outside.createConsumer(topic());
        Session session = connect(0).createSession(Session.SESSION_TRANSACTED);
        send(session, queue(), "rolled back");
        send(session, topic(), "rolled back");
        session.rollback();
        send(session, queue(), "a", "b");
        send(session, topic(), "c");
        expectNoMore(outside, queue(), consumer);
        session.commit();
        expect(consumer, "a", "b");
        expect(subscriber, "c");
    }

    public void rollbackRedeliversOnce() throws Exception {
        send(session(0), queue(), numbers(0, 4));
        try (Connection connection = connect(1)) {
            Session session = connection.createSession(Session.SESSION_TRANSACTED);
            MessageConsumer consumer = session.createConsumer(queue());
            expectDelivery(1, consumer, "0", "1");
            session.rollback();
            expectDelivery(2, consumer, "0", "1");
            expectDelivery(1, consumer, "2", "3");
            session.commit();
        }
        expectEmpty(queue());
    }

    public void closeRollsBack() throws Exception {
        send(session(0), queue(), "seen", "unseen");
        try (Session session = connect(1).createSession(Session.SESSION_TRANSACTED)) {
            expect(session.createConsumer(queue()), "seen");
            send(session, queue(), "rolled back");
        }
        Session session = session(2);
        MessageConsumer consumer = session.createConsumer(queue());
        expectDelivery(2, consumer, "seen");
        expectDelivery(1, consumer, "unseen");
        expectNoMore(session, queue(), consumer);
    }

    public void outlivesItsConsumer() throws Exception {
        send(session(0), queue(), "a");
        try (Connection connection = connect(1)) {
            Session session = connection.createSession(Session.SESSION_TRANSACTED);
            try (MessageConsumer consumer = session.createConsumer(queue())) {
                expectDelivery(1, consumer, "a");
            }
            session.rollback();
            try (MessageConsumer consumer = session.createConsumer(queue())) {
                expectDelivery(2, consumer, "a");
            }
            session.commit();
        }
        expectEmpty(queue());
    }

    /** The client leaves the old transaction's ID in the message. */
    public void messageSentAgainOutsideItsTransaction() throws Exception {
        Connection connection = connect(0);
        Session transacted = connection.createSession(Session.SESSION_TRANSACTED);
        Message message = transacted.createTextMessage("twice");
        transacted.createProducer(queue()).send(message);
        transacted.commit();
        connection.createSession().createProducer(queue()).send(message);
        expect(session(1).createConsumer(queue()), "twice", "twice");
    }

    public void xaOnePhaseAndRollback() throws Exception {
        send(session(1), queue(), "in");
        Queue out = queue(name + ".out");
        try (XAConnection connection = configure(new XAConnectionFactory(), 0).createXAConnection()) {
            connection.start();
            XASession session = connection.createXASession();
            XAResource resource = session.getXAResource();
            MessageConsumer consumer = session.createConsumer(queue());
            for (int attempt = 1; attempt <= 2; attempt++) {
                Branch branch = new Branch(name + attempt);
                resource.start(branch, XAResource.TMNOFLAGS);
                expectDelivery(attempt, consumer, "in");
                send(session, out, "attempt " + attempt);
                resource.end(branch, XAResource.TMSUCCESS);
                if (attempt == 1) {
                    resource.rollback(branch);
                } else {
                    resource.commit(branch, true);
                }
            }
        }
        expect(session(2).createConsumer(out), "attempt 2");
        expectEmpty(queue());
    }

    public void xaEachStepThroughAnotherNode() throws Exception {
        XASession[] sessions = new XASession[3];
        for (int node = 0; node < sessions.length; node++) {
            sessions[node] = configure(new XAConnectionFactory(), node).createXAConnection().createXASession();
        }
        Branch branch = new Branch(name);
        sessions[0].getXAResource().start(branch, XAResource.TMNOFLAGS);
        send(sessions[0], queue(), "a");
        sessions[0].getXAResource().end(branch, XAResource.TMSUCCESS);
        sessions[1].getXAResource().prepare(branch);
        expectEmpty(queue());
        sessions[2].getXAResource().commit(branch, false);
        expect(session(0).createConsumer(queue()), "a");
    }
}
