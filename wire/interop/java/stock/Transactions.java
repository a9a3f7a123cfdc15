import com.sun.messaging.XAConnectionFactory;
import jakarta.jms.*;
import java.util.concurrent.CountDownLatch;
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

    /** What Spring does after a failure when it caches sessions but not consumers. */
    public void consumerClosedAfterRollback() throws Exception {
        send(session(0), queue(), "a", "b");
        Session session = connect(1).createSession(Session.SESSION_TRANSACTED);
        try (MessageConsumer consumer = session.createConsumer(queue())) {
            expect(consumer, "a");
            session.rollback();
            awaitPrefetch(consumer, 2);
        }
        MessageConsumer consumer = session.createConsumer(queue());
        expectDelivery(2, consumer, "a");
        expectDelivery(1, consumer, "b");
    }

    public void xaConsumerClosedAfterRollback() throws Exception {
        send(session(1), queue(), "a", "b");
        XAConnection connection = configure(new XAConnectionFactory(), 0).createXAConnection();
        connection.start();
        XASession session = connection.createXASession();
        Branch branch = new Branch(name);
        try (MessageConsumer consumer = session.createConsumer(queue())) {
            session.getXAResource().start(branch, XAResource.TMNOFLAGS);
            expect(consumer, "a");
            session.getXAResource().end(branch, XAResource.TMFAIL);
            session.getXAResource().rollback(branch);
            awaitPrefetch(consumer, 2);
        }
        expect(session(2).createConsumer(queue()), "a", "b");
    }

    public void listenerThatClosesItsConsumer() throws Exception {
        send(session(0), queue(), "a", "b");
        CountDownLatch committed = new CountDownLatch(1);
        Session session = connect(1).createSession(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue());
        consumer.setMessageListener(listener(message -> {
            consumer.close();
            session.commit();
            committed.countDown();
        }));
        eventually("the commit", () -> committed.getCount() == 0);
        expectDelivery(1, session(2).createConsumer(queue()), "b");
    }

    public void messageThatKeepsFailingIsDeadLettered() throws Exception {
        Session session = connect(0).createSession(Session.SESSION_TRANSACTED);
        Message message = session.createTextMessage("poison");
        message.setStringProperty("scenario", name);
        session.createProducer(queue()).send(message);
        session.commit();
        MessageConsumer consumer = session.createConsumer(queue());
        for (int count = 1; count <= 21; count++) {
            expectDelivery(count, consumer, "poison");
            session.rollback();
        }
        expectDead("poison", "UNDELIVERABLE");
    }

    /** Such a client commits with no END or PREPARE. */
    public void clientWithoutHighAvailability() throws Exception {
        System.setProperty("imq.ha.disabled", "true");
        check(!((com.sun.messaging.jms.Connection) connect(0)).isConnectedToHABroker(), "the client is in HA mode");
        xaOnePhaseAndRollback();
        sendsAppearOnlyAtCommit();
    }

    public void xaSuspendResumeAndJoin() throws Exception {
        XAConnection connection = configure(new XAConnectionFactory(), 0).createXAConnection();
        XASession first = connection.createXASession();
        XASession second = connection.createXASession();
        XAResource resource = first.getXAResource();
        check(resource.isSameRM(second.getXAResource()), "sessions of one connection cannot join");
        Branch branch = new Branch(name);
        resource.start(branch, XAResource.TMNOFLAGS);
        send(first, queue(), "a");
        resource.end(branch, XAResource.TMSUSPEND);
        resource.start(branch, XAResource.TMRESUME);
        send(first, queue(), "b");
        second.getXAResource().start(branch, XAResource.TMJOIN);
        resource.end(branch, XAResource.TMSUCCESS);
        send(second, queue(), "c");
        second.getXAResource().end(branch, XAResource.TMSUCCESS);
        resource.start(branch, XAResource.TMJOIN);
        send(first, queue(), "d");
        resource.end(branch, XAResource.TMSUCCESS);
        resource.prepare(branch);
        expectEmpty(queue());
        resource.commit(branch, false);
        expect(session(1).createConsumer(queue()), "a", "b", "c", "d");
    }

    public void xaConsumerClosedBeforeTheOutcome() throws Exception {
        send(session(1), queue(), "a", "b");
        XAConnection connection = configure(new XAConnectionFactory(), 0).createXAConnection();
        connection.start();
        XASession session = connection.createXASession();
        XAResource resource = session.getXAResource();
        for (int attempt = 1; attempt <= 3; attempt++) {
            Branch branch = new Branch(name + attempt);
            resource.start(branch, XAResource.TMNOFLAGS);
            try (MessageConsumer consumer = session.createConsumer(queue())) {
                expectDelivery(attempt, consumer, "a");
            }
            resource.end(branch, attempt == 1 ? XAResource.TMFAIL : XAResource.TMSUCCESS);
            if (attempt < 3) {
                resource.rollback(branch);
            } else {
                resource.prepare(branch);
                resource.commit(branch, false);
            }
        }
        expectDelivery(1, session(2).createConsumer(queue()), "b");
    }
}
