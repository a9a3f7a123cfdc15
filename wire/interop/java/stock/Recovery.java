import com.sun.messaging.XAConnectionFactory;
import jakarta.jms.*;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import javax.transaction.xa.XAResource;

/** A transaction manager that crashes after prepare, and its successor. The arguments are three queues. */
final class Recovery extends Scenarios {
    private static final Branch COMMITTED = new Branch("to commit");
    private static final Branch ROLLED_BACK = new Branch("to roll back");

    /** Each branch takes a message from the first queue and sends it to the other two. */
    public void prepare() throws Exception {
        send(session(0), queue(args.get(0)), COMMITTED.name(), ROLLED_BACK.name());
        XAConnection connection = configure(new XAConnectionFactory(), 0).createXAConnection();
        connection.start();
        XASession session = connection.createXASession();
        XAResource resource = session.getXAResource();
        MessageConsumer consumer = session.createConsumer(queue(args.get(0)));
        for (Branch branch : List.of(COMMITTED, ROLLED_BACK)) {
            resource.start(branch, XAResource.TMNOFLAGS);
            expect(consumer, branch.name());
            send(session, queue(args.get(1)), branch.name());
            send(session, queue(args.get(2)), branch.name());
            resource.end(branch, XAResource.TMSUCCESS);
            equal(XAResource.XA_OK, resource.prepare(branch), "vote");
        }
    }

    public void resolve() throws Exception {
        XAResource resource = configure(new XAConnectionFactory(), 0).createXAConnection().createXASession().getXAResource();
        equal(Set.of(COMMITTED, ROLLED_BACK), inDoubt(resource), "in doubt after the restart");
        for (String queue : args) {
            expectEmpty(queue(queue));
        }
        resource.commit(COMMITTED, false);
        resource.rollback(ROLLED_BACK);
        equal(Set.of(), inDoubt(resource), "in doubt at the end");

        Session session = session(0);
        for (int i = 0; i < args.size(); i++) {
            MessageConsumer consumer = session.createConsumer(queue(args.get(i)));
            Message message = expect(consumer, (i == 0 ? ROLLED_BACK : COMMITTED).name());
            equal(i == 0, message.getJMSRedelivered(), "JMSRedelivered in " + args.get(i));
            expectNoMore(session, queue(args.get(i)), consumer);
        }
    }

    private static Set<Branch> inDoubt(XAResource resource) throws Exception {
        return Arrays.stream(resource.recover(XAResource.TMSTARTRSCAN)).map(Branch::of).collect(Collectors.toSet());
    }
}
